"""Renders the Helm chart."""

import yaml

from tests.support.process import REPOSITORY, run, tool

CHART = REPOSITORY / "helm/tracegrade"
REQUIRED = {"image": {"repository": "example.test/tracegrade"}, "existingSecret": "secrets"}
FLAGGER_TARGET = {
    "deployment": "shop",
    "monitor": "support",
    "question": {"margin": "0.05"},
    "spec": {"service": {"port": 80}, "analysis": {"interval": "1m", "threshold": 5, "stepWeights": [10]}},
}
CANARIES = {
    "argo": {"enabled": True},
    "flagger": {"enabled": True, "token": "a/dummy+token", "targets": [FLAGGER_TARGET]},
}


def render(**values):
    """The objects, by (kind, name)."""
    command = [tool("helm"), "template", "tracegrade", CHART, "--namespace=quality", "--values=-"]
    objects = yaml.safe_load_all(run(*command, input=yaml.safe_dump(REQUIRED | values)))
    return {(each["kind"], each["metadata"]["name"]): each for each in objects if each}

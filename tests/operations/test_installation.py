"""tracegrade as it is shipped: outside the checkout, with only the dependencies that it declares."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from tests.operations.chart import render
from tests.support.kafka import create_topic, unique
from tests.support.postgres import PgBouncer
from tests.support.process import REPOSITORY, run, tool
from tests.support.service import Service
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(600)

PREFIX = "/opt/tracegrade"
PIP_ENV = os.environ | {"PIP_COMPILE": "0", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}


def dockerfile_stages():
    """Each stage's instructions, as (keyword, rest)."""
    _, *stages = re.split(r"(?m)^FROM .*\n", (REPOSITORY / "deploy/Dockerfile").read_text())
    return [re.findall(r"(?m)^([A-Z]+) (.*)$", stage) for stage in stages]


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """The Dockerfile's build stage, carried out in a folder. Gives its ENTRYPOINT and its environment."""
    source, prefix = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("opt") / "tracegrade"
    build, final = dockerfile_stages()
    python_first = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    for keyword, rest in build:
        if keyword == "COPY":
            *names, target = rest.split()
            for name in names:
                copy = shutil.copytree if (REPOSITORY / name).is_dir() else shutil.copy
                copy(REPOSITORY / name, source / target)
        elif keyword == "RUN":
            run(
                "sh",
                "-c",
                rest.replace(PREFIX, str(prefix)),
                cwd=source,
                env=PIP_ENV | {"PATH": python_first},
            )
    shutil.rmtree(source)
    variables = [rest.replace(PREFIX, str(prefix)) for keyword, rest in final if keyword == "ENV"]
    env = dict(each.replace("$PATH", os.defpath).split("=", 1) for each in variables)
    return json.loads(dict(final)["ENTRYPOINT"]), env


class Container(Service):
    """A container's arguments, variables and mounted configuration, as a local process on loopback."""

    def __init__(self, image, args, env, config):
        super().__init__(config)
        self.entrypoint, image_env = image
        self.args, self.env = args, image_env | env

    def prepare(self):
        super().prepare()
        self.env["TRACEGRADE_CONFIG"] = self.env["TRACEGRADE_CONFIG"].replace(
            "/etc/tracegrade", str(self.folder)
        )

    def command(self):
        return [
            *self.entrypoint,
            *(word.replace("0.0.0.0", "127.0.0.1") for word in self.args),
            "--port",
            self.port,
        ]

    def await_probe(self, probe):
        eventually(lambda: self.get(probe["httpGet"]["path"])[0] == 200)


def container_of(workload):
    [container] = workload["spec"]["template"]["spec"]["containers"]
    return container, {variable["name"]: variable["value"] for variable in container["env"]}


async def test_the_charts_containers_grade_a_trace_through_pgbouncer(
    image, kafka, database_url, model_server
):
    config = {
        "kafka": {"topics": [await create_topic(kafka)], "group": unique("chart")},
        "assembly": {"quiet": "1s"},
        "judge": {"base_url": model_server.url},
        "graders": {"helpful": {"type": "judge", "rubric": "The answer helps."}},
        "monitors": {"all": {"graders": ["helpful"], "sampling": {"rate": 1}}},
    }
    objects = render(kafka={"bootstrapServers": kafka}, config=config)
    entrypoint, image_env = image
    with ExitStack() as stack:
        pooler = stack.enter_context(PgBouncer(database_url))
        secret = {
            "TRACEGRADE_DATABASE_URL": pooler.url,
            "TRACEGRADE_API_TOKEN": "t" * 32,
            "ANTHROPIC_API_KEY": "dummy",
        }

        migration, env = container_of(objects["Job", "tracegrade-migrate"])
        with pytest.raises(AssertionError, match="private database is turned off"):
            run(*entrypoint, *migration["args"], env=image_env | env, cwd=pooler.folder)
        run(*entrypoint, *migration["args"], env=image_env | secret | env, cwd=pooler.folder)

        pods, mounted = {}, objects["ConfigMap", "tracegrade"]["data"]["tracegrade.yaml"]
        for role in ("api", "consumer", "judge", "monitor"):
            container, env = container_of(objects["Deployment", f"tracegrade-{role}"])
            pods[role] = stack.enter_context(Container(image, container["args"], secret | env, mounted))
            for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
                pods[role].await_probe(container[probe])
        run(*entrypoint, "check", "--connect", env=pods["consumer"].env, cwd=pooler.folder)

        record, token = b'{"input": "hi", "output": "hello"}', {"Authorization": f"Bearer {'t' * 32}"}
        assert pods["api"].post("/v1/records", record, headers=token)[0] == 200
        assert eventually(lambda: pods["monitor"].metric("tracegrade_verdicts_total", verdict="pass")) == 1
        for pod in pods.values():
            run(tool("promtool"), "check", "metrics", input=pod.get("/metrics")[1])
            assert pod.stop() == 0


@pytest.fixture(scope="module")
def compose():
    rendered = run(tool("docker-compose"), "config", "--format=json", cwd=REPOSITORY, env={})
    return json.loads(rendered)["services"]


def test_compose_mounts_valid_files_and_publishes_only_on_loopback(compose, tmp_path):
    for service in compose.values():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert all(
            Path(mount["source"]).exists() for mount in service.get("volumes", []) if mount["type"] == "bind"
        )
    for mount in compose["prometheus"]["volumes"]:
        shutil.copy(mount["source"], tmp_path / Path(mount["target"]).name)
    assert "rules found" in run(tool("promtool"), "check", "config", tmp_path / "prometheus.yml")
    run(tool("amtool"), "check-config", compose["alertmanager"]["volumes"][0]["source"])


def test_composes_configuration_grades_its_sample_traffic(image, compose, database_url):
    """The traffic goes straight to tracegrade: test_collector.py has the Collector."""
    env = compose["tracegrade"]["environment"] | {"TRACEGRADE_DATABASE_URL": database_url}
    env = {name: value for name, value in env.items() if value and "KAFKA" not in name}
    config = (Path(compose["tracegrade"]["volumes"][0]["source"]) / "tracegrade.yaml").read_text()
    exporter = yaml.safe_load((REPOSITORY / "deploy/collector.yaml").read_text())["exporters"]["kafka"]
    assert yaml.safe_load(config)["kafka"] == {
        "topics": [exporter["traces"]["topic"]],
        "logs_topics": [exporter["logs"]["topic"]],
    }

    with Container(image, json.loads(dict(dockerfile_stages()[-1])["CMD"]), env, config) as service:
        traffic = [*service.entrypoint, *compose["traffic"]["command"][:-1], service.url]
        with subprocess.Popen(traffic, env=service.env) as sender:
            try:
                eventually(
                    lambda: service.metric("tracegrade_verdicts_total", monitor="support", verdict="pass")
                )
            finally:
                sender.kill()


def test_the_demo_runs_from_a_wheel_and_from_a_git_url(tmp_path):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, REPOSITORY)
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    [wheel] = tmp_path.glob("*.whl")
    pip = [tmp_path / "venv/bin/pip", "--quiet"]
    for source in (wheel, f"git+{REPOSITORY.as_uri()}"):
        run(*pip, "install", "--constraint", REPOSITORY / "constraints.txt", source, env=PIP_ENV)
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
        said = run(tmp_path / "venv/bin/tracegrade", "demo", cwd=tmp_path, env=env)
        for shown in "drift", "shift", "attributes.version=v2", "worse: no-apology", "new_topic", "recall":
            assert shown in said
        assert not list(tmp_path.rglob("vectors/*.log"))  # no download was tried
        run(*pip, "uninstall", "--yes", "tracegrade", env=PIP_ENV)

import json
import subprocess

import pytest
import yaml

from tests.operations.chart import CANARIES, CHART, REQUIRED, render
from tests.support.kubernetes import ApiServer, Etcd
from tests.support.process import run, tool
from tests.support.waiting import eventually
from tracegrade.features.configuration import load_config

ON = {"enabled": True}
EVERYTHING = {
    "kafka": {"bootstrapServers": "one:9092,two:9092"},
    "config": {"kafka": {"group": "quality"}},
    "serviceAccount": {"name": "grader", "annotations": {"example.test/role": "reader"}},
    "roles": {"api": {"autoscaling": ON}, "judge": {"autoscaling": ON}},
    "env": [{"name": "TRACEGRADE_LOG_LEVEL", "value": "DEBUG"}],
    "volumes": [{"name": "ca", "secret": {"secretName": "ca"}}],
    "volumeMounts": [{"name": "ca", "mountPath": "/etc/kafka"}],
    "podLabels": {"team": "platform"},
    "podAnnotations": {"example.test/note": "yes"},
    "nodeSelector": {"pool": "general"},
    "tolerations": [{"operator": "Exists"}],
    "keda": ON,
    "canaries": CANARIES,
    "ingress": ON | {"host": "quality.example.test", "tlsSecret": "tls", "className": "nginx"},
    "networkPolicy": ON,
    "monitoring": {
        "labels": {"release": "prometheus"},
        "runbookUrl": "https://wiki.example.test/runbooks",
        "prometheusRule": ON | {"disabledAlerts": ["TracegradeLateSpans"]},
        **dict.fromkeys(["serviceMonitor", "inhibitRules", "dashboards"], ON),
    },
}


def release(cluster, values):
    """Installs or upgrades, and returns helm's warnings. With no node, this reports the migration done."""
    path = cluster.folder / "values.yaml"
    path.write_text(yaml.safe_dump(REQUIRED | values))
    command = [tool("helm"), "upgrade", "--install", "tracegrade", CHART, "--namespace=quality", "-f", path]
    with subprocess.Popen(
        [*command, "--timeout=90s"], env=cluster.env, stderr=subprocess.PIPE, text=True
    ) as helm:
        eventually(lambda: helm.poll() is not None or cluster.get("jobs", "-n", "quality")["items"])
        assert helm.poll() is None, helm.stderr.read()
        conditions = [{"type": kind, "status": "True"} for kind in ("SuccessCriteriaMet", "Complete")]
        times = dict.fromkeys(["startTime", "completionTime"], "2027-01-01T00:00:00Z")
        patch = json.dumps({"status": {"succeeded": 1, "conditions": conditions} | times})
        cluster.kubectl(
            "patch", "job/tracegrade-migrate", "-n", "quality", "--subresource=status", "-p", patch
        )
        warnings = helm.stderr.read()
    assert helm.returncode == 0, warnings
    return warnings


def test_it_installs_and_upgrades_under_the_restricted_profile(certificates):
    everything = render(**EVERYTHING)
    with Etcd() as etcd, ApiServer(etcd, certificates) as cluster:
        cluster.kubectl("create", "namespace", "quality")
        profile = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        cluster.kubectl("label", "namespace", "quality", *profile)
        with pytest.raises(
            AssertionError, match="would violate PodSecurity"
        ):  # so silence below means something
            cluster.kubectl(
                "create",
                "deploy",
                "lax",
                "--image=x",
                "-n",
                "quality",
                "--dry-run=server",
                "--warnings-as-errors",
            )
        cluster.install_operators_definitions()

        assert release(cluster, {}) == ""
        replicas = {
            each["metadata"]["name"]: each["spec"]["replicas"]
            for each in cluster.get("deploy", "-n", "quality")["items"]
        }
        assert replicas == {
            "tracegrade-api": 2,
            "tracegrade-consumer": 2,
            "tracegrade-judge": 1,
            "tracegrade-monitor": 2,
        }

        assert release(cluster, EVERYTHING) == ""
        wanted = {key for key in everything if key[0] != "Job"}
        stored = cluster.get(",".join({kind for kind, _ in wanted}), "-n", "quality")["items"]
        assert {(each["kind"], each["metadata"]["name"]) for each in stored} == wanted

        # A server may drop a field that a schema lacks. Strict validation refuses it.
        strict = ["apply", "--dry-run=server", "--validate=strict", "-f", "-"]
        cluster.kubectl(*strict, input=yaml.safe_dump_all(everything[key] for key in wanted))
        for kind in ("AnalysisTemplate", "Canary", "ScaledObject", "PrometheusRule", "AlertmanagerConfig"):
            [item] = [item for key, item in everything.items() if key[0] == kind]
            with pytest.raises(AssertionError, match="misspelt"):
                cluster.kubectl(
                    *strict, input=yaml.safe_dump(item | {"spec": item["spec"] | {"misspelt": 1}})
                )


def test_the_rules_are_the_shared_ones_pointed_at_this_release(tmp_path):
    objects = render(**EVERYTHING)
    spec = objects["PrometheusRule", "tracegrade"]["spec"]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(spec))
    run(tool("promtool"), "check", "rules", tmp_path / "rules.yaml")
    job = objects["ServiceMonitor", "tracegrade"]["spec"]["endpoints"][0]["relabelings"][0]["replacement"]
    rules = [rule for group in spec["groups"] for rule in group["rules"]]
    assert all(f'job="{job}"' in rule["expr"] and 'job="tracegrade"' not in rule["expr"] for rule in rules)
    alerts = {rule["alert"]: rule for rule in rules if "alert" in rule}
    assert "TracegradeLateSpans" not in alerts
    for name, alert in alerts.items():
        assert alert["labels"]["namespace"] == "quality"
        assert alert["annotations"]["traces_url"].startswith("https://quality.example.test")
        assert alert["annotations"]["runbook_url"] == f"https://wiki.example.test/runbooks#{name.lower()}"
    dashboards = objects["ConfigMap", "tracegrade-dashboards"]["data"]
    assert [json.loads(text)["uid"] + ".json" for text in dashboards.values()] == list(dashboards)
    assert len(dashboards) == 3


def test_the_chart_and_compose_inhibit_alike():
    def plain(matchers):
        return [f'{each["name"]}{each["matchType"]}"{each["value"]}"' for each in matchers]

    rules = render(**EVERYTHING)["AlertmanagerConfig", "tracegrade"]["spec"]["inhibitRules"]
    assert yaml.safe_load((CHART / "../../deploy/alertmanager.yml").read_text())["inhibit_rules"] == [
        {
            "source_matchers": plain(rule["sourceMatch"]),
            "target_matchers": plain(rule["targetMatch"]),
            "equal": rule["equal"],
        }
        for rule in rules
    ]


def test_configuration_and_files_arrive_intact(tmp_path):
    graders = {
        "a": {"type": "contains", "text": "{{ no }}: yes"},
        "b": {"type": "judge", "rubric_file": "b.md"},
    }
    config = {"graders": graders, "assembly": {"buffer": 100_000_000}}
    data = render(config=config, files={"b.md": "Be {{ kind }}.\n"})["ConfigMap", "tracegrade"]["data"]
    assert yaml.safe_load(data["tracegrade.yaml"]) == config
    for name in ("b.md", "tracegrade.yaml"):
        (tmp_path / name).write_text(data[name])
    assert load_config(tmp_path / "tracegrade.yaml").assembly.buffer == 10**8


def test_only_a_change_to_kafka_restarts_pods():
    def pod(**config):
        return render(config=config)["Deployment", "tracegrade-consumer"]["spec"]["template"]

    assert pod() == pod(assembly={"quiet": "5s"}) != pod(kafka={"keyed": True})


def test_the_migration_needs_nothing_that_the_chart_has_yet_to_create():
    pod = render(**EVERYTHING)["Job", "tracegrade-migrate"]["spec"]["template"]["spec"]
    assert "serviceAccountName" not in pod
    assert not any("configMap" in volume for volume in pod["volumes"])


def test_grpc_reaches_the_api_pods_from_clients_alone():
    peers = [{"podSelector": {}}]
    objects = render(networkPolicy=ON | {"clients": peers, "scrapers": peers})
    port = objects["Service", "tracegrade"]["spec"]["ports"][1]
    assert (port["port"], port["targetPort"]) == (4317, "grpc")
    [container] = objects["Deployment", "tracegrade-api"]["spec"]["template"]["spec"]["containers"]
    assert {"name": "grpc", "containerPort": 4317} in container["ports"]
    for name, admitted in ("clients", True), ("scrapers", False):
        [rule] = objects["NetworkPolicy", f"tracegrade-{name}"]["spec"]["ingress"]
        assert ({"port": "grpc"} in rule["ports"]) == admitted


def test_an_empty_list_of_peers_admits_nobody():
    policy = render(networkPolicy=ON | {"clients": []})["NetworkPolicy", "tracegrade-clients"]
    assert "ingress" not in policy["spec"]


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"replicaCount": 3}, "replicaCount"),
        ({"roles": {"api": {"replica": 3}}}, "replica"),
        ({"existingSecret": ""}, "set existingSecret"),
        ({"image": {"repository": ""}}, "set image.repository"),
        ({"keda": ON}, "needs kafka.bootstrapServers"),
        (EVERYTHING | {"roles": {"consumer": {"autoscaling": ON}}}, "choose one"),
        ({"existingConfigMap": "mine", "config": {"monitors": {}}}, "one or the other"),
        ({"ingress": ON}, "needs ingress.host"),
        ({"monitoring": {"prometheusRule": ON | {"disabledAlerts": ["Drift"]}}}, "there is no alert Drift"),
    ],
)
def test_mistakes_are_refused_by_name(values, complaint):
    with pytest.raises(AssertionError, match=complaint):
        render(**values)

"""A Kubernetes API server. It validates, admits and stores objects; with no node, it runs none."""

import json
import os
import ssl

import yaml

from tests.support.go import module_folder
from tests.support.process import Server, free_port, http, run, tool
from tests.support.waiting import eventually

_PROMETHEUS = "example/prometheus-operator-crd/monitoring.coreos.com_"
# The real definitions of the kinds that the chart can make, by Go module.
_DEFINITIONS = {
    "github.com/argoproj/argo-rollouts@v1.10.0": ["manifests/crds/analysis-template-crd.yaml"],
    "github.com/fluxcd/flagger@v1.36.1": ["artifacts/flagger/crd.yaml"],
    "github.com/kedacore/keda/v2@v2.17.2": ["config/crd/bases/keda.sh_scaledobjects.yaml"],
    "github.com/prometheus-operator/prometheus-operator@v0.85.0": [
        f"{_PROMETHEUS}{kind}.yaml" for kind in ("alertmanagerconfigs", "prometheusrules", "servicemonitors")
    ],
}


class Etcd(Server):
    def command(self):
        url, peer = f"http://{self.address}", f"http://127.0.0.1:{free_port()}"
        return [
            *(tool("etcd"), "--data-dir=data", "--unsafe-no-fsync"),
            *(f"--listen-client-urls={url}", f"--advertise-client-urls={url}"),
            *(
                f"--listen-peer-urls={peer}",
                f"--initial-advertise-peer-urls={peer}",
                f"--initial-cluster=default={peer}",
            ),
        ]


class ApiServer(Server):
    """`env` points helm and kubectl at it, and at nothing else."""

    _TOKEN = "test-token"

    def __init__(self, etcd, certificates):
        super().__init__()
        self.etcd, self.certificates = etcd, certificates

    def prepare(self):
        (self.folder / "tokens.csv").write_text(f"{self._TOKEN},admin,admin,system:masters\n")
        cluster = {"server": f"https://{self.address}", "certificate-authority": str(self.certificates.ca)}
        kubeconfig = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self._TOKEN}}],
        }
        (self.folder / "kubeconfig").touch(0o600)
        (self.folder / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "KUBECONFIG": str(self.folder / "kubeconfig"),
        }

    def command(self):
        cert, key = self.certificates.cert, self.certificates.key
        return [
            *(tool("kube-apiserver"), f"--etcd-servers=http://{self.etcd.address}"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={self.port}"),
            *(f"--tls-cert-file={cert}", f"--tls-private-key-file={key}", "--token-auth-file=tokens.csv"),
            *(f"--service-account-key-file={cert}", f"--service-account-signing-key-file={key}"),
            *("--service-account-issuer=test", "--endpoint-reconciler-type=none"),
            "--service-cluster-ip-range=10.0.0.0/24",
        ]

    def is_ready(self):
        context = ssl.create_default_context(cafile=self.certificates.ca)
        headers = {"Authorization": f"Bearer {self._TOKEN}"}
        return http(f"https://{self.address}/readyz", headers=headers, context=context)[0] == 200

    def kubectl(self, *words, **options):
        return run(tool("kubectl"), *words, env=self.env, **options)

    def install_operators_definitions(self):
        """The operators themselves do not run."""
        files = [module_folder(module) / path for module, paths in _DEFINITIONS.items() for path in paths]
        self.kubectl("create", *(f"--filename={file}" for file in files))
        # kubectl fails at once on a definition that has no conditions yet.
        eventually(lambda: self.kubectl("wait", "--for=condition=Established", "--all", "crd"), timeout=90)

    def get(self, *words):
        return json.loads(self.kubectl("get", *words, "--output=json"))

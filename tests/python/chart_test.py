"""The Helm chart on a real API server, and its pods as processes."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from kubernetes import ApiServer

SHARED = "a shared token of more than 32 characters"
SECURE = {
    "tls": {"secret": "tls", "workerSecret": "worker", "mutual": True},
    "tokens": {"shared": "shared", "workers": "workers"},
}
ETCD = {"etcd": {"endpoints": ["https://10.0.0.254:2379"], "secret": "etcd"}}
SIDECAR = {"worker": {"mode": "sidecar"}}
EXAMPLE = {"token": "job", "tlsSecret": "client", "steps": 101}
VARIANTS = {
    "defaults": {},
    "sidecar": {**SIDECAR, "examples": {"ddp": True, "elastic": True}},
    "monitored": {**SECURE, "serviceMonitor": {"enabled": True, "labels": {"team": "ml"}}},
    "plain-etcd": {
        "etcd": {"endpoints": ["http://a:2379", "b"], "replicas": 5, "prefix": "/a: b/"},
        "tls": {"secret": "tls"},
        "networkPolicy": {"enabled": False},
        "serviceMonitor": {"enabled": True},
        "wildcard": "[::]",
        "examples": {"ddp": True},
    },
    "tuned": {
        "coordinator": {"extraArgs": ["--lease", "30"], "volume": {"storageClass": "fast"}},
        "worker": {"nodeSelector": {"gpu": "true"}, "tolerations": [{"operator": "Exists"}]},
        "networkPolicy": {"from": []},
        "imagePullSecrets": [{"name": "pull"}],
        "examples": {"ddp": True},
    },
    "ddp-sidecar": {**SECURE, **SIDECAR, "examples": {**EXAMPLE, "ddp": True}},
    "ddp-replicas": {**SECURE, **ETCD, "examples": {**EXAMPLE, "ddp": True}},
    "elastic-replicas": {**SECURE, **ETCD, **SIDECAR, "examples": {**EXAMPLE, "elastic": True}},
    "elastic-endless": {**SIDECAR, "examples": {"elastic": True, "steps": 1_000_000}},
}


def output_of(*command, **variables):
    return subprocess.check_output(command, env={**os.environ, **variables}, text=True)


class Releases:
    """Each variant as the release "muster", in a namespace of its name."""

    def __init__(self, folder):
        self.folder = folder
        # Helm remarks on each of Bazel's links.
        self.chart = shutil.copytree("deploy/chart", folder / "chart")
        self.server = ApiServer(folder)
        self._installed = set()
        self._certificate("ca")
        version = {"name": "v1", "served": True, "storage": True}
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        # A stand-in for the Prometheus operator's, which takes any fields.
        self.server.create({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": "servicemonitors.monitoring.coreos.com"},
            "spec": {
                "group": "monitoring.coreos.com", "scope": "Namespaced",
                "names": {"kind": "ServiceMonitor", "plural": "servicemonitors"},
                "versions": [{**version, "schema": {"openAPIV3Schema": schema}}],
            },
        })  # fmt: skip

    def _certificate(self, name, names=None):
        stem, ca = self.folder / name, self.folder / "ca"
        command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN={name} -keyout {stem}.key -out {stem}.crt"  # noqa: E501
        if names:
            command += f" -CA {ca}.crt -CAkey {ca}.key -addext subjectAltName={names}"
        subprocess.run(command.split(), check=True, stderr=subprocess.DEVNULL)
        files = {"ca.crt": f"{ca}.crt", "tls.crt": f"{stem}.crt", "tls.key": f"{stem}.key"}
        return {key: (self.folder / path).read_text() for key, path in files.items()}

    def helm(self, values, *arguments):
        return self.server.attempt("helm", *arguments, self.chart, "--values=-", document=values)

    def install(self, variant):
        if variant not in self._installed:
            self._prepare(variant)
            result = self.helm(VARIANTS[variant], "install", "muster", "-n", variant)
            assert result.returncode == 0, result.stderr
            self._installed.add(variant)
        return self.server.objects(variant)

    def _prepare(self, namespace):
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.server.create(
            {
                "apiVersion": "v1",
                "kind": "Namespace",
                "metadata": {"name": namespace, "labels": labels},
            }
        )
        secrets = {
            "tls": self._certificate("tls", f"DNS:muster-coordinator.{namespace}.svc"),
            "worker": self._certificate("worker", "DNS:worker"),
            "client": self._certificate("client", "DNS:client"),
            "etcd": self._certificate("member", "IP:10.0.0.254"),
            "shared": {"token": SHARED},
            "workers": {"token": output_of("muster", "token", "--workers", MUSTER_TOKEN=SHARED)},
            "job": {"token": output_of("muster", "token", "--job=example", MUSTER_TOKEN=SHARED)},
        }
        items = [
            {
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": {"name": name, "namespace": namespace},
                "stringData": data,
            }
            for name, data in secrets.items()
        ]
        self.server.create({"apiVersion": "v1", "kind": "List", "items": items})


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    made = Releases(tmp_path_factory.mktemp("kubernetes"))
    yield made
    made.server.close()


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_lints_installs_and_is_restricted_but_for_host_paths(releases, variant):
    lint = releases.helm(VARIANTS[variant], "lint", "--strict")
    assert lint.returncode == 0, lint.stdout
    owners = [o for o in releases.install(variant) if "template" in o.get("spec", {})]
    assert owners
    for owner in owners:
        spec = owner["spec"]["template"]["spec"]
        for claim in owner["spec"].get("volumeClaimTemplates", []):
            spec["volumes"].append(
                {**claim["metadata"], "persistentVolumeClaim": {"claimName": "any"}}
            )
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "pod", "namespace": variant},
            "spec": spec,
        }
        result = releases.server.attempt(
            "kubectl", "create", "--dry-run=server", "--filename=-", document=pod
        )
        if owner["kind"] == "DaemonSet" or (
            owner["kind"] == "Job" and "initContainers" not in spec
        ):
            assert "violates PodSecurity" in result.stderr and "hostPath" in result.stderr
        else:
            assert result.returncode == 0, result.stderr


def test_upgrade_keeps_the_token_that_the_chart_has_made(releases):
    def token():
        return next(
            o["data"]
            for o in releases.install("defaults")
            if o["metadata"]["name"] == "muster-token"
        )

    before = token()
    assert (
        releases.helm({"image": {"tag": "next"}}, "upgrade", "muster", "-n=defaults").returncode
        == 0
    )
    assert token() == before


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"worker": {"mode": "both"}}, "mode"),
        ({"wroker": {}}, "wroker"),
        ({"tls": {"mutual": True}}, "need tls.secret"),
        ({"tls": SECURE["tls"], "examples": {"ddp": True}}, "examples.tlsSecret"),
        ({"etcd": {"secret": "etcd"}}, "needs etcd.endpoints"),
        ({"etcd": {"endpoints": ["https://etcd:2379"]}}, "need etcd.secret"),
    ],
)
def test_mistaken_values_are_refused(releases, values, words):
    result = releases.helm(values, "template", "muster", "--kube-version=1.34.0")
    assert result.returncode != 0 and words in result.stderr


def run_pods(releases, variant, folder, *flags):
    """Returns the logs of all containers."""
    objects = folder / "objects.json"
    objects.write_text(json.dumps(releases.install(variant)))
    contain = "unshare --map-root-user --net --mount --pid --fork --kill-child --mount-proc"
    result = subprocess.run(
        [*contain.split(), sys.executable, "tests/python/kubelet.py", objects, folder, *flags],
        env={**os.environ, "PATH": os.environ["PATH"] + ":/usr/sbin"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert result.returncode == 0, result.stdout
    return result.stdout


@pytest.mark.parametrize(
    ("variant", "first_loss", "last_loss"),
    [("ddp-sidecar", 2, 0.8), ("ddp-replicas", 2, 0.8), ("elastic-replicas", 5, 4)],
)
def test_pods_train_with_tls_and_tokens(releases, variant, first_loss, last_loss, tmp_path):
    logs = run_pods(releases, variant, tmp_path)
    losses = [float(loss) for loss in re.findall(r"step +\d+ .* loss (\S+)", logs)]
    assert losses[0] > first_loss and losses[-1] < last_loss, logs
    assert len(set(re.findall(r"worker (\S+) listening", logs))) == 2
    assert SHARED not in logs and "muster1." not in logs


def test_elastic_example_outlives_all_its_first_pods(releases, tmp_path):
    logs = run_pods(releases, "elastic-endless", tmp_path, "--delete-pods")
    steps = re.findall(r"^step +(\d+) +ranks", logs, re.MULTILINE)
    assert steps.count("0") == 1 and len(steps) == len(set(steps))
    assert "restarting" not in logs

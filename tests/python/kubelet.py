"""Stands in for the controllers and the kubelet, in namespaces of its own.

    kubelet.py OBJECTS_JSON FOLDER [--delete-pods]

Each pod is a network namespace, and each container a process with the command, the variables and
the volumes of its spec. It waits for the probes, runs the Job to its end, and prints its logs. The
image is this machine, with the examples in /opt. A pod has a node to itself but for the DaemonSet.

With --delete-pods, it replaces each pod of an elastic Job in turn, and does not wait for the end.
"""

import base64
import json
import os
import re
import shlex
import ssl
import subprocess
import sys
import urllib.request
from pathlib import Path

from ranks import PATIENCE, eventually

sys.path.append("tests/soak")
from hosts import Host, ip, make_bridge  # noqa: E402

OBJECTS = json.loads(Path(sys.argv[1]).read_text())
FOLDER = Path(sys.argv[2])
NODES = 2


def secret(name):
    [found] = [o for o in OBJECTS if o["kind"] == "Secret" and o["metadata"]["name"] == name]
    return {key: base64.b64decode(value).decode() for key, value in found["data"].items()}


def succeeds(probe, address):
    get = probe["httpGet"]
    # As the kubelet: with no credentials, and no check of the certificate.
    handler = urllib.request.HTTPSHandler(context=ssl._create_unverified_context())
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), handler)
    try:
        return opener.open(
            f"{get['scheme'].lower()}://{address}:{get['port']}{get['path']}", timeout=5
        )
    except OSError:
        return False


class Pod:
    def __init__(self, owner, index, number):
        self.owner, self.index, self.host = owner, index, Host(number)
        self.name = f"{owner['metadata']['name']}-{index}"
        self.spec = owner["spec"]["template"]["spec"]
        self.labels = owner["spec"]["template"]["metadata"]["labels"]
        self.processes, self._sidecars = [], []

    def start(self):
        for container in self.spec.get("initContainers", []):
            # The one that is no sidecar changes an owner, and here there is only one user.
            if container.get("restartPolicy") == "Always":
                self._sidecars.append(self._run(container))
                eventually(lambda c=container: succeeds(c["startupProbe"], self.host.address))
        self.processes = [self._run(container) for container in self.spec["containers"]]

    def delete(self):
        for process in self.processes + self._sidecars:
            process.terminate()
            process.wait(PATIENCE)

    def await_ready(self):
        for container in self.spec["containers"]:
            for kind in ("startupProbe", "livenessProbe", "readinessProbe"):
                eventually(lambda probe=container[kind]: succeeds(probe, self.host.address))

    def _volume(self, name):
        volume = next((v for v in self.spec["volumes"] if v["name"] == name), {})
        folder = FOLDER / (f"node-{self.index}" if "hostPath" in volume else self.name) / name
        if not folder.exists():
            folder.mkdir(parents=True)
            if "secret" in volume:
                for key, text in secret(volume["secret"]["secretName"]).items():
                    (folder / key).write_text(text)
        return folder

    def _variables(self, container):
        fields = {
            "status.podIP": self.host.address,
            "metadata.name": self.name,
            "metadata.namespace": self.owner["metadata"]["namespace"],
            "spec.nodeName": f"node-{self.index}",
        }
        variables = {name: os.environ[name] for name in ("PYTHONPATH", "OMP_NUM_THREADS")}
        variables["PATH"] = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
        if self.owner["spec"].get("completionMode") == "Indexed":
            variables["JOB_COMPLETION_INDEX"] = str(self.index)
        for entry in container.get("env", []):
            source = entry.get("valueFrom", {})
            if "fieldRef" in source:
                value = fields[source["fieldRef"]["fieldPath"]]
            elif "secretKeyRef" in source:
                value = secret(source["secretKeyRef"]["name"])[source["secretKeyRef"]["key"]]
            else:
                value = expand(entry["value"], variables)
            variables[entry["name"]] = value
        return variables

    def _run(self, container):
        variables = self._variables(container)
        script = [f"mount -t tmpfs tmpfs {top}" for top in ("/run", "/var/lib")]
        for mount in container["volumeMounts"]:
            folder, path = self._volume(mount["name"]), mount["mountPath"]
            if path == "/tmp":
                # This machine's has things that the image would have elsewhere.
                variables["TMPDIR"] = str(folder)
            else:
                mode = "ro" if mount.get("readOnly") else "rw"
                script.append(f"mkdir -p {path}; mount --bind -o {mode} {folder} {path}")
        command = [
            expand(word, variables) for word in container["command"] + container.get("args", [])
        ]
        script.append(f"exec {shlex.join(command)}")
        enter = ["nsenter", f"--net=/run/netns/{self.host.name}", "unshare", "--mount"]
        with open(FOLDER / f"{self.name}.{container['name']}.log", "w") as log:
            return subprocess.Popen(
                [*enter, "sh", "-ec", "\n".join(script)], env=variables, stdout=log, stderr=log
            )


def expand(text, variables):
    return re.sub(r"\$\((\w+)\)", lambda match: variables[match[1]], text)


def start_etcd():
    """For a release that names https://10.0.0.254:2379, with its Secret "etcd"."""
    for key, text in secret("etcd").items():
        (FOLDER / key).write_text(text)
    url = "https://10.0.0.254:2379"
    subprocess.Popen(
        [os.environ["MUSTER_TEST_ETCD"], f"--listen-client-urls={url}",
         f"--advertise-client-urls={url}", "--cert-file=tls.crt", "--key-file=tls.key",
         "--trusted-ca-file=ca.crt", "--client-cert-auth"],
        cwd=FOLDER, stderr=subprocess.DEVNULL,
    )  # fmt: skip


def publish_names(pods):
    lines = ["127.0.0.1 localhost"]
    for service in (o for o in OBJECTS if o["kind"] == "Service"):
        name = "{name}.{namespace}.svc".format(**service["metadata"])
        chosen = [p for p in pods if service["spec"]["selector"].items() <= p.labels.items()]
        lines += [f"{pod.host.address} {name}" for pod in chosen]
    for name, text in {"hosts": "\n".join(lines), "host.conf": "multi on"}.items():
        (FOLDER / name).write_text(text + "\n")
        subprocess.run(["mount", "--bind", FOLDER / name, f"/etc/{name}"], check=True)


def replace_in_turn(job, first_number):
    def last_step():
        text = "".join(log.read_text() for log in FOLDER.glob("*.train.log"))
        steps = re.findall(r"^step +(\d+) +ranks (\d+) ", text, re.MULTILINE)
        return max(((int(step), int(ranks)) for step, ranks in steps), default=(0, 0))

    def await_ranks(count):
        before = last_step()[0]
        eventually(lambda: (now := last_step())[0] > before and now[1] == count)

    await_ranks(2 * len(job))
    for turn, pod in enumerate(job):
        pod.delete()
        await_ranks(2 * len(job) - 2)
        Pod(pod.owner, len(job) + turn, first_number + turn).start()
        await_ranks(2 * len(job))


def main():
    make_bridge()
    ip("link set lo up")
    ip("address add 10.0.0.254/24 dev bridge0")
    subprocess.run("mount -t tmpfs tmpfs /opt && cp -rL examples /opt", shell=True, check=True)
    pods = []
    for owner in (o for o in OBJECTS if "template" in o.get("spec", {})):
        for index in range(owner["spec"].get("replicas", owner["spec"].get("parallelism", NODES))):
            pods.append(Pod(owner, index, len(pods)))
    publish_names(pods)
    start_etcd()
    job = [pod for pod in pods if pod.owner["kind"] == "Job"]
    servers = [pod for pod in pods if pod not in job]
    try:
        for step, among in ((Pod.start, servers), (Pod.await_ready, servers), (Pod.start, job)):
            for pod in among:
                step(pod)
        if "--delete-pods" in sys.argv:
            replace_in_turn(job, len(pods))
        else:
            assert [pod.processes[0].wait(120) for pod in job] == [0] * len(job)
    finally:
        for log in sorted(FOLDER.glob("*.log")):
            print(f"== {log.stem}\n{log.read_text()}")


if __name__ == "__main__":
    main()

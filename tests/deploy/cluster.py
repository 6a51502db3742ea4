"""A real kube-apiserver and controller manager, on loopback. There is no node, so no pod runs."""

import contextlib
import json
import os
import secrets
from dataclasses import dataclass
from pathlib import Path

import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from harness.real.processes import free_port, running, wait_for
from tests.deploy.tools import run, tool, tools_path


@dataclass
class Cluster:
    kubeconfig: Path

    @property
    def env(self):
        homes = ("HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "KUBECACHEDIR")
        return {
            **{name: text for name, text in os.environ.items() if not name.startswith("HELM_")},
            **dict.fromkeys(homes, str(self.kubeconfig.with_name("home"))),
            "KUBECONFIG": str(self.kubeconfig),
            "PATH": tools_path(),
        }

    def kubectl(self, *arguments, **options):
        return run(tool("kubectl"), *arguments, env=self.env, **options)

    def apply(self, objects, *flags, **options):
        """A Deployment that breaks its namespace's level only draws a warning, so those fail."""
        command = ("apply", "--warnings-as-errors", "-f", "-", *flags)
        return self.kubectl(*command, input=yaml.safe_dump_all(objects), **options)

    def get(self, namespace, kind, *flags):
        return json.loads(self.kubectl("-n", namespace, "get", kind, "-ojson", *flags).stdout)[
            "items"
        ]

    def namespace(self, name, level):
        labels = {f"pod-security.kubernetes.io/{mode}": level for mode in ("enforce", "warn")}
        metadata = {"name": name, "labels": labels}
        self.apply([{"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}])

    def set_address(self, namespace, pod, address):
        """As a kubelet would, for a pod that has started and is not ready."""
        status = json.dumps({"status": {"podIP": address, "podIPs": [{"ip": address}]}})
        patch = ("patch", "pod", pod, "--subresource=status", "--type=merge", "-p", status)
        self.kubectl("-n", namespace, *patch)


@contextlib.contextmanager
def cluster_in(folder):
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, token, key = free_port(), secrets.token_hex(16), folder / "accounts.key"
    key.write_bytes(
        rsa.generate_private_key(65537, 2048).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    cluster = Cluster(_kubeconfig(folder, port, token))
    etcd = [tool("etcd"), f"--data-dir={folder / 'etcd'}", f"--listen-peer-urls={peer}"]
    etcd += [f"--listen-client-urls={store}", f"--advertise-client-urls={store}"]
    server = [
        tool("kube-apiserver"),
        f"--etcd-servers={store}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={port}",
        "--endpoint-reconciler-type=none",
        f"--cert-dir={folder}",
        f"--token-auth-file={folder / 'tokens.csv'}",
        "--authorization-mode=RBAC",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        "--service-account-issuer=https://localhost",
        "--service-cluster-ip-range=10.96.0.0/24",
        "--disable-admission-plugins=ServiceAccount",
    ]
    controllers = [
        tool("kube-controller-manager"),
        f"--kubeconfig={cluster.kubeconfig}",
        "--controllers=deployment,replicaset,endpointslice",
        "--leader-elect=false",
        "--secure-port=0",
    ]
    with running(etcd, folder / "etcd.log"), running(server, folder / "server.log"):
        wait_for(lambda: not cluster.kubectl("get", "--raw=/readyz", check=False).returncode, 120)
        with running(controllers, folder / "controllers.log"):
            yield cluster


def _kubeconfig(folder, port, token):
    server = {
        "server": f"https://127.0.0.1:{port}",
        "certificate-authority": str(folder / "apiserver.crt"),
    }
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (path := folder / "kubeconfig").write_text(yaml.safe_dump(config))
    path.chmod(0o600)
    return path

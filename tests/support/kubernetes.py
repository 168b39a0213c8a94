"""A real Kubernetes API server and its etcd, on loopback. There is no kubelet, so no pod runs."""

import os
import ssl
from contextlib import ExitStack

import httpx
import yaml

from tests.deploy.rig import Program, get, run
from tests.support.needs import free_port, need_tool
from tests.support.tls import Authority

ADMIN_TOKEN = "the-token-of-the-cluster-admin"


class Kubernetes(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.authority = folder, Authority(folder)
        self.url = f"https://127.0.0.1:{free_port()}"
        self._trust = ssl.create_default_context(cafile=self.authority.cert)
        self._as_admin = {"Authorization": f"Bearer {ADMIN_TOKEN}"}

    def start(self):
        folder, pair = self.folder, self.authority.server()
        store, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        (folder / "tokens.csv").write_text(f"{ADMIN_TOKEN},admin,1,system:masters\n")
        etcd = [
            need_tool("etcd"),
            f"--data-dir={folder}/etcd",
            f"--listen-client-urls={store}",
            f"--advertise-client-urls={store}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        ]
        api = [
            need_tool("kube-apiserver"),
            f"--etcd-servers={store}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={httpx.URL(self.url).port}",
            f"--tls-cert-file={pair.cert}",
            f"--tls-private-key-file={pair.key}",
            f"--token-auth-file={folder}/tokens.csv",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--feature-gates=DRAExtendedResource=true",
            f"--service-account-issuer={self.url}",
            f"--service-account-key-file={pair.cert}",
            f"--service-account-signing-key-file={pair.key}",
            "--service-cluster-ip-range=10.0.0.0/24",
        ]
        self.enter_context(Program(folder / "etcd.log", *etcd))
        self.enter_context(Program(folder / "api.log", *api)).until(
            lambda: get(f"{self.url}/readyz", verify=self._trust, headers=self._as_admin),
            "the API server",
        )

    def call(self, method, path, body=None):
        options = {"verify": self._trust, "headers": self._as_admin, "trust_env": False}
        response = httpx.request(method, self.url + path, json=body, timeout=60, **options)
        assert response.is_success, response.text
        return response.json()

    def helm(self, *arguments):
        cluster = {"server": self.url, "certificate-authority": str(self.authority.cert)}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": ADMIN_TOKEN}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        file = self.folder / "kubeconfig"
        file.write_text(yaml.safe_dump(config))
        env = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "KUBECONFIG": str(file)}
        return run("helm", *arguments, env=env)

"""The chart, installed in a real Kubernetes API server. The test does the kubelet's part."""

import base64
import signal
import ssl

import httpx
import pytest

from tests.deploy.rig import CHART, fabricmon, get, moved
from tests.support.kubernetes import Kubernetes
from tests.support.needs import free_port
from tests.support.prometheus import Scrape
from tests.support.sysfs import FakeSysfs
from tests.support.tls import Authority
from tests.web.rig import bearer

pytestmark = pytest.mark.slow

CORE, APPS = "/api/v1/namespaces/{}", "/apis/apps/v1/namespaces/{}"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Kubernetes(tmp_path_factory.mktemp("kubernetes")) as running:
        running.start()
        yield running


class Release:
    def __init__(self, cluster, namespace):
        self.cluster, self.namespace, self.core = cluster, namespace, CORE.format(namespace)
        cluster.call("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})

    def upgrade(self, *settings):
        settings += ("serviceMonitor.enabled=false", "rules.enabled=false")
        flags = [f"--namespace={self.namespace}", *(f"--set={each}" for each in settings)]
        self.cluster.helm("upgrade", "--install", "fabricmon", CHART, *flags)

    def data(self, kind, name):
        data = self.cluster.call("GET", f"{self.core}/{kind}/{name}")["data"]
        if kind == "secrets":
            return {key: base64.b64decode(text).decode() for key, text in data.items()}
        return data

    def template(self, role):
        kind = {"hub": "deployments", "agent": "daemonsets"}[role]
        path = f"{APPS.format(self.namespace)}/{kind}/fabricmon-{role}"
        return self.cluster.call("GET", path)["spec"]["template"]

    def token(self, pod, **spec):
        bound = {"apiVersion": "v1", "kind": "Pod", "name": pod["metadata"]["name"]}
        path = f"{self.core}/serviceaccounts/{pod['spec']['serviceAccountName']}/token"
        answer = self.cluster.call("POST", path, {"spec": {"boundObjectRef": bound} | spec})
        return answer["status"]["token"]

    def make_pod(self, role, node, root):
        """Create the pod on the node, and write its volumes' files under `root`."""
        spec = self.template(role)["spec"] | {"nodeName": node}
        new = {"metadata": {"name": f"{role}-{node}"}, "spec": spec}
        pod = self.cluster.call("POST", f"{self.core}/pods", new)
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        for mount in pod["spec"]["containers"][0]["volumeMounts"]:
            for name, text in self._files(pod, volumes[mount["name"]]).items():
                moved(text, root / mount["mountPath"][1:] / name, {})
        return pod

    def _files(self, pod, volume):
        match volume:
            case {"configMap": {"name": name}}:
                return self.data("configmaps", name)
            case {"secret": {"secretName": name}}:
                return self.data("secrets", name)
            case {"projected": {"sources": [{"serviceAccountToken": {"audience": one} as asked}]}}:
                life = asked["expirationSeconds"]
                return {asked["path"]: self.token(pod, audiences=[one], expirationSeconds=life)}
            case {"projected": _}:  # the one that Kubernetes adds
                return {"token": self.token(pod), "ca.crt": self.cluster.authority.cert.read_text()}
        return {}


def program(pod, root, moves, node=None):
    """The pod's command, with its paths under `root`."""
    command, _, path, *flags = pod["spec"]["containers"][0]["args"]
    config = root / path[1:]
    moves |= {": /run/": f": {root}/run/", ": /var/": f": {root}/var/"}
    moved(config.read_text(), config, moves)
    node = node or pod["spec"]["nodeName"]
    return fabricmon(command, config, *(flag.replace("$(NODE_NAME)", node) for flag in flags))


def test_a_node_speaks_over_tls_and_only_for_itself(cluster, tmp_path):
    release, sysfs = Release(cluster, "net"), FakeSysfs(tmp_path).root
    settings = ("interval=1", f"sysfs_root={sysfs}", "collectors.rdma.extended_counters=false")
    release.upgrade(*(f"agent.config.{each}" for each in settings))
    address = f"127.0.0.1:{free_port()}"
    trust = ssl.create_default_context(cadata=release.data("configmaps", "fabricmon-ca")["ca.crt"])
    trust.verify_flags |= ssl.VERIFY_X509_STRICT

    def ask(path, token):
        options = {"verify": trust, "headers": bearer(token), "trust_env": False, "timeout": 60}
        return httpx.get(f"https://{address}{path}", **options)

    def agent(node, claiming=None):
        pod = release.make_pod("agent", node, tmp_path / node)
        moves = {"fabricmon.net.svc:9743": address, ":9744": f":{free_port()}"}
        return pod, program(pod, tmp_path / node, moves, claiming)

    hub_pod = release.make_pod("hub", "mgmt-1", tmp_path / "hub")
    moves = {"0.0.0.0:9743": address, "https://kubernetes.default.svc": cluster.url}
    (pod, sound), (_, misnamed) = agent("gpu-1"), agent("gpu-2", claiming="gpu-3")
    with program(hub_pod, tmp_path / "hub", moves) as hub, sound, misnamed:
        hub.until(lambda: get(f"https://{address}/readyz", verify=trust), "the hub")
        scraper = release.data("secrets", "fabricmon-tokens")["prometheus"]

        def devices():
            found = Scrape(ask("/metrics", scraper).text).find("fabricmon_port_up")
            return {sample.labels["device"] for sample in found}

        misnamed.until(lambda: "does not cover" in misnamed.log.read_text(), "the refusal")
        assert sound.until(devices, "the agent's ports") == {"gpu-1"}
        assert get(f"https://{address}/metrics", verify=trust) is None

        own = (tmp_path / "gpu-1/run/fabricmon/tokens/agent").read_text()
        verdict = "/api/v1/hosts/gpu-1/verdict"
        assert ask(verdict, own).status_code == 200
        assert ask("/api/v1/hosts/gpu-2/verdict", own).status_code == 403
        assert ask("/api/v1/alerts", own).status_code == 403
        audience = ["fabricmon.net.svc"]
        unsigned = own.rpartition(".")[0] + "." + release.token(pod).rpartition(".")[2]
        for token, says in (
            (release.token(pod), "not for the audience"),
            (release.token(hub_pod, audiences=audience), "not known"),
            (release.token(pod, audiences=audience, boundObjectRef=None), "names no node"),
            (unsigned, "does not accept"),
        ):
            refusal = ask(verdict, token)
            assert (refusal.status_code, says in refusal.text) == (401, True), refusal.text
        hub.process.send_signal(signal.SIGTERM)
        assert hub.process.wait(60) == 0
    assert "eyJ" not in "".join(each.log.read_text() for each in (hub, sound, misnamed))


def test_an_upgrade_keeps_the_certificate_until_it_is_deleted(cluster):
    release = Release(cluster, "kept")

    def state():
        pods = [release.template(role)["metadata"] for role in ("hub", "agent")]
        tls = release.data("secrets", "fabricmon-tls")
        assert release.data("configmaps", "fabricmon-ca") == {"ca.crt": tls["ca.crt"]}
        return tls, *pods

    release.upgrade()
    first = state()
    release.upgrade("hub.resources.limits.memory=5Gi")
    assert state() == first
    cluster.call("DELETE", f"{release.core}/secrets/fabricmon-tls")
    release.upgrade()
    assert all(new != old for new, old in zip(state(), first, strict=True))


def test_agents_get_the_authority_of_a_sites_own_certificate_without_its_key(cluster, tmp_path):
    release, authority = Release(cluster, "own"), Authority(tmp_path)
    data = {"ca.crt": authority.cert.read_text(), "tls.key": authority.server().key.read_text()}
    cluster.call(
        "POST", f"{release.core}/secrets", {"metadata": {"name": "mine"}, "stringData": data}
    )
    release.upgrade("hub.tlsSecret=mine")
    assert not [each for each in release.template("agent")["spec"]["volumes"] if "secret" in each]
    assert release.data("configmaps", "fabricmon-ca") == {"ca.crt": data["ca.crt"]}

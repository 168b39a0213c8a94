"""The chart, installed in a real Kubernetes API server. The test does the kubelet's part."""

import base64
import signal
import ssl

import httpx
import pytest
import yaml

from fabricmon.features.jobs import kubernetes
from fabricmon.features.jobs.job_maps import SchedulerError
from fabricmon.features.jobs.settings import KubernetesSettings
from tests.deploy.rig import CHART, fabricmon, get, moved
from tests.support.kubernetes import Kubernetes
from tests.support.needs import free_port, wait_for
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

    def may(self, role, verb, resource, group=""):
        """Ask the API server whether a role's pods may do this in all namespaces."""
        user = f"system:serviceaccount:{self.namespace}:fabricmon-{role}"
        action = {"verb": verb, "resource": resource, "group": group}
        review = {"spec": {"user": user, "resourceAttributes": action}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return self.cluster.call("POST", path, review)["status"]["allowed"]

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
        [build] = Scrape(ask("/metrics", scraper).text).find("fabricmon_build_info")
        assert build.labels["external_url"] == "https://localhost:9743"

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


def test_each_hub_on_postgresql_has_a_volume_of_its_own(cluster):
    release = Release(cluster, "standby")

    def listed(path):
        items = cluster.call("GET", path)["items"]
        kept = (each for each in items if "deletionTimestamp" not in each["metadata"])
        return {each["metadata"]["name"]: each["spec"] for each in kept}

    def volumes():
        hubs = listed(f"{APPS.format('standby')}/deployments")
        service = listed(f"{release.core}/services")["fabricmon"]
        claims, found = listed(f"{release.core}/persistentvolumeclaims"), []
        for hub in hubs.values():
            labels = hub["template"]["metadata"]["labels"].items()
            assert service["selector"].items() <= labels
            assert (
                sum(each["selector"]["matchLabels"].items() <= labels for each in hubs.values())
                == 1
            )
            assert (hub["replicas"], hub["strategy"]) == (1, {"type": "Recreate"})
            [data] = [each for each in hub["template"]["spec"]["volumes"] if each["name"] == "data"]
            found.append(data.get("persistentVolumeClaim", {}).get("claimName"))
        return found, set(claims) - set(found)

    release.upgrade("agent.mlxlink=true", "agent.lldp=true")
    assert volumes() == (["fabricmon"], set())
    release.upgrade("hub.databaseSecret=db", "hub.replicas=2")
    assert volumes() == (["fabricmon-hub-1", "fabricmon-hub-2"], {"fabricmon"})
    release.upgrade("hub.databaseSecret=db", "hub.storage.emptyDir=true")
    assert volumes() == ([None], {"fabricmon"})


class Tenant:
    """Makes pods and ResourceClaims, and does the scheduler's part for them."""

    def __init__(self, cluster, namespace):
        self.cluster, self.core = cluster, CORE.format(namespace)
        self.claims = f"/apis/resource.k8s.io/v1/namespaces/{namespace}/resourceclaims"
        labels = {"resource.kubernetes.io/admin-access": "true"}
        cluster.call(
            "POST", "/api/v1/namespaces", {"metadata": {"name": namespace, "labels": labels}}
        )
        cluster.call("POST", f"{self.core}/serviceaccounts", {"metadata": {"name": "default"}})

    def _create(self, path, metadata, spec, status):
        made = self.cluster.call("POST", path, {"metadata": metadata, "spec": spec})
        self.cluster.call("PUT", f"{path}/{metadata['name']}/status", made | {"status": status})

    def claim(self, name, node, count, driver="gpu.nvidia.com", **access):
        request = {"name": "r", "exactly": {"deviceClassName": driver, "count": count} | access}
        device = {"request": "r", "driver": driver, "pool": node} | access
        results = [device | {"device": f"gpu-{n}"} for n in range(count)]
        status = {"allocation": {"devices": {"results": results}}}
        self._create(self.claims, {"name": name}, {"devices": {"requests": [request]}}, status)

    def pod(self, name, node, job=None, limits=None, claim=None, template=False, phase="Running"):
        """With `limits`, the claim is the one that serves them."""
        container = {"name": "main", "image": "train", "resources": {"limits": limits}}
        spec, status = {"nodeName": node, "containers": [container]}, {"phase": phase}
        if claim and limits:
            [resource] = limits
            mapping = {"containerName": "main", "resourceName": resource, "requestName": "r"}
            served = {"resourceClaimName": claim, "requestMappings": [mapping]}
            status["extendedResourceClaimStatus"] = served
        elif template:
            spec["resourceClaims"] = [{"name": "c", "resourceClaimTemplateName": "gpus"}]
            status["resourceClaimStatuses"] = [{"name": "c", "resourceClaimName": claim}]
        elif claim:
            spec["resourceClaims"] = [{"name": "c", "resourceClaimName": claim}]
        labels = {"jobset.sigs.k8s.io/jobset-name": job} if job else {}
        self._create(f"{self.core}/pods", {"name": name, "labels": labels}, spec, status)


@pytest.fixture(scope="module")
def jobs(cluster):
    """The GPUs and hosts of each job, once it has been made."""
    acme, other = Tenant(cluster, "acme"), Tenant(cluster, "other")
    for node in ("gpu-1", "gpu-2"):
        acme.pod(f"plugin-{node}", node, "plugin", {"nvidia.com/gpu": 8})
    for node in ("gpu-3", "gpu-4"):
        acme.claim(f"made-{node}", node, 4)
        acme.pod(f"template-{node}", node, "template", claim=f"made-{node}", template=True)
    acme.claim("shared", "gpu-5", 2, "gpu.amd.com")
    for name in ("shared-0", "shared-1"):
        acme.pod(name, "gpu-5", "shared", claim="shared")
    for name, node, resource in (
        ("extended", "gpu-6", "nvidia.com/gpu"),
        ("implicit", "gpu-7", "deviceclass.resource.kubernetes.io/gpu.nvidia.com"),
    ):
        acme.claim(name, node, 3)
        acme.pod(name, node, limits={resource: 3}, claim=name)
    acme.claim("monitor", "gpu-3", 8, adminAccess=True)
    acme.pod("monitor", "gpu-3", claim="monitor")
    acme.pod("done", "gpu-1", limits={"nvidia.com/gpu": 8}, phase="Succeeded")
    acme.pod("web", "gpu-1")
    other.claim("shared", "gpu-8", 1, "compute-domain.nvidia.com")
    other.pod("no-gpu", "gpu-8", claim="shared")
    return {
        "acme/plugin": (16, ["gpu-1", "gpu-2"]),
        "acme/template": (8, ["gpu-3", "gpu-4"]),
        "acme/shared": (2, ["gpu-5", "gpu-5"]),
        "acme/extended": (3, ["gpu-6"]),
        "acme/implicit": (3, ["gpu-7"]),
    }


def hubs_settings(release, root):
    """The chart's `impact.kubernetes`, with the files of the hub's pod."""
    release.upgrade("hub.impact=true")
    release.make_pod("hub", "mgmt-1", root)
    moves = {"https://kubernetes.default.svc": release.cluster.url, ": /var/": f": {root}/var/"}
    config = root / "etc/fabricmon/fabricmon.yaml"
    text = moved(config.read_text(), config, moves).read_text()
    return KubernetesSettings(**yaml.safe_load(text)["impact"]["kubernetes"])


async def listed_jobs(settings):
    found = await kubernetes.list_jobs(settings)
    return {each.job.id: (each.job.gpus, each.hosts) for each in found}


async def test_the_hub_lists_jobs_and_may_do_no_more(cluster, jobs, tmp_path, monkeypatch):
    monkeypatch.setattr(kubernetes, "PAGE", 2)
    release = Release(cluster, "impact")
    settings = hubs_settings(release, tmp_path)
    assert await listed_jobs(settings) == jobs

    for name, spec in (("gpu-1", {}), ("gpu-2", {"unschedulable": True})):
        cluster.call("POST", "/api/v1/nodes", {"metadata": {"name": f"{name}.lab"}, "spec": spec})
    assert await kubernetes.list_cordoned(settings) == ["gpu-2.lab"]

    assert release.may("hub", "list", "pods")
    assert not release.may("agent", "list", "pods")
    assert not release.may("hub", "delete", "pods")
    assert not release.may("hub", "list", "secrets")
    release.upgrade("hub.impact=false")
    wait_for(lambda: not release.may("hub", "list", "pods"), "the new role")
    with pytest.raises(SchedulerError, match="403; the token must be allowed to list pods"):
        await listed_jobs(settings)


async def test_a_token_for_pods_alone_still_gives_the_other_jobs(cluster, jobs, tmp_path, caplog):
    release = Release(cluster, "pods-only")
    settings = hubs_settings(release, tmp_path)
    path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/pods-only-fabricmon-hub"
    role = cluster.call("GET", path)
    rules = [rule for rule in role["rules"] if rule["resources"] == ["pods"]]
    cluster.call("PUT", path, role | {"rules": rules})
    wait_for(
        lambda: not release.may("hub", "list", "resourceclaims", "resource.k8s.io"), "the role"
    )
    for _ in range(2):
        assert await listed_jobs(settings) == {
            id: jobs[id] for id in ("acme/plugin", "acme/extended")
        }
    assert caplog.text.count("must be allowed to list resourceclaims") == 1

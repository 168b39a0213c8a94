"""Against a server written from the Kubernetes API's documents: tokens, paging and expiry."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from fabricmon.features.jobs.job_maps import SchedulerError
from fabricmon.features.jobs.kubernetes import list_jobs
from fabricmon.features.jobs.settings import KubernetesSettings
from tests.support.tls import Authority


def pod(name, node, gpus, phase="Running", resource="nvidia.com/gpu", **metadata):
    limits = {"cpu": "500m"} | ({resource: str(gpus)} if gpus else {})
    return {
        "metadata": {"name": name, "namespace": "acme"} | metadata,
        "spec": {
            "nodeName": node,
            "containers": [{"resources": {"limits": limits}}, {"name": "log"}],
        },
        "status": {"phase": phase, "startTime": "2026-01-01T00:00:00Z"},
    }


class PodApi(BaseHTTPRequestHandler):
    def do_GET(self):
        url, server = urlsplit(self.path), self.server
        query = dict(parse_qsl(url.query))
        assert (url.path, query["fieldSelector"]) == ("/api/v1/pods", "status.phase!=Pending")
        if self.headers["Authorization"] != f"Bearer {server.token}":
            return self.answer(401, {"kind": "Status", "reason": "Unauthorized"})
        if "continue" in query and server.expiries:
            server.expiries -= 1
            return self.answer(410, {"kind": "Status", "reason": "Expired"})
        start = int(query.get("continue", "+/=0").removeprefix("+/="))
        end = start + int(query["limit"])
        items = [each for each in server.pods[start:end] if each["status"]["phase"] != "Pending"]
        more = {"continue": f"+/={end}"} if end < len(server.pods) else {}
        return self.answer(200, {"kind": "PodList", "metadata": more, "items": items})

    def answer(self, status, document):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())


@pytest.fixture
def api(tmp_path):
    authority = Authority(tmp_path)
    identity, context = authority.server("127.0.0.1"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(identity.cert, identity.key)
    with HTTPServer(("127.0.0.1", 0), PodApi) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.token, server.expiries, server.pods = "first", 0, []
        (tmp_path / "token").write_text("first\n")
        server.settings = KubernetesSettings(
            url=f"https://127.0.0.1:{server.server_port}",
            token_file=tmp_path / "token",
            ca_file=authority.cert,
            tenant_label="team",
        )
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


async def test_gpu_pods_join_into_jobs_across_pages_an_empty_one_and_an_expiry(api):
    ranks = {"labels": {"jobset.sigs.k8s.io/jobset-name": "llm", "team": "research"}}
    api.pods = [
        pod("llm-0", "gpu-1", 8, **ranks),
        pod("web", "gpu-1", 0),
        *(pod(f"waiting-{n}", "gpu-1", 8, "Pending") for n in range(1100)),
        pod("llm-1", "gpu-2", 8, **ranks),
        pod("eval-x7", "gpu-3", 2, resource="amd.com/gpu", ownerReferences=[{"name": "eval"}]),
        pod("notebook", "gpu-3", 1),
    ]
    api.expiries = 1
    jobs = await list_jobs(api.settings)
    assert [(each.job.id, each.job.tenant, each.job.gpus, each.hosts) for each in jobs] == [
        ("acme/llm", "research", 16, ["gpu-1", "gpu-2"]),
        ("acme/eval", "acme", 2, ["gpu-3"]),
        ("acme/notebook", "acme", 1, ["gpu-3"]),
    ]
    assert jobs[0].started_at == 1_767_225_600
    api.expiries = 2
    with pytest.raises(SchedulerError, match="410"):
        await list_jobs(api.settings)


async def test_pods_that_have_ended_say_when_and_how(api):
    def ended(name, node, phase, minute, job):
        made = pod(name, node, 8, phase, ownerReferences=[{"name": job}])
        state = {"terminated": {"finishedAt": f"2026-01-01T00:0{minute}:00Z"}}
        made["status"]["containerStatuses"] = [{"state": state}]
        return made

    api.pods = [
        ended("llm-0", "gpu-1", "Failed", 1, "llm"),
        ended("llm-1", "gpu-2", "Succeeded", 2, "llm"),
        ended("eval-0", "gpu-3", "Failed", 1, "eval"),
        pod("eval-1", "gpu-4", 8, ownerReferences=[{"name": "eval"}]),
        pod("refused", "gpu-5", 8, "Failed"),
    ]
    assert [(r.job.id, r.hosts, r.ended_at, r.outcome) for r in await list_jobs(api.settings)] == [
        ("acme/llm", ["gpu-1", "gpu-2"], 1_767_225_720, "failed"),
        ("acme/eval", ["gpu-4"], None, ""),
    ]


async def test_a_rotated_token_is_taken_up(api):
    api.token = "second"
    with pytest.raises(SchedulerError, match="401; the token must be allowed to list pods"):
        await list_jobs(api.settings)
    api.settings.token_file.write_text("second")
    assert await list_jobs(api.settings) == []


async def test_a_server_that_is_not_trusted_gets_no_token(api):
    with pytest.raises(SchedulerError, match="CERTIFICATE_VERIFY_FAILED"):
        await list_jobs(api.settings.model_copy(update={"ca_file": None}))

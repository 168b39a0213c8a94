import base64
import json
import ssl
import time

import pytest
from standardwebhooks import Webhook as Verifier
from standardwebhooks import WebhookVerificationError

from fabricmon.daemon.config import Config
from fabricmon.detect.alert import Evidence, Impact, Job
from fabricmon.fabric.names import Place
from fabricmon.model.errors import InputError
from fabricmon.util.config_file import load_config
from tests.support.receivers import Webhook
from tests.support.tls import Authority


async def test_a_message_says_what_and_where_then_impact_next_step_and_links(hub, hook):
    links = {"external_url": "http://127.0.0.1:81/fm/", "grafana_url": "http://127.0.0.1:82"}
    hub.notify(webhook=[hook.config], **links)
    jobs = [Job(id="41", name="llm", tenant="acme", gpus=64)]
    impact = Impact(jobs=jobs, tenants=["acme"], gpu_hours=12.34)
    key = hub.open(hosts=["gpu-1", "gpu-2"], affected_count=7, rail="3", impact=impact)
    await hub.deliver()
    assert hook.bodies[0]["text"].splitlines() == [
        "CRITICAL: Link gpu-1 mlx5_0/1 is bad [a]",
        "Impact: 1 job (41 llm) of acme; 12.3 GPU-hours so far; 2 hosts (gpu-1, gpu-2); "
        "7 other ports; rail 3.",
        "Next step: Reseat it.",
        "Since 2025-12-31T23:59:40Z.",
        f"Alert: http://127.0.0.1:81/fm/#/alerts/{key}",
        "Runbook: http://127.0.0.1:81/fm/runbooks/link_flap",
        "Dashboard: http://127.0.0.1:82/d/fabricmon-link"
        "?var-fabric=a&var-device=gpu-1&var-port=mlx5_0%2F1",
    ]
    assert hook.bodies[0]["alert"]["culprit"] == {"device": "gpu-1", "port": "mlx5_0/1"}


async def test_the_first_line_names_the_culprit_even_if_the_summary_does_not(hub, hook):
    hub.open(summary="Optic at leaf-1 swp1: little light")
    await hub.deliver()
    assert "little light, at gpu-1 mlx5_0/1 [a]\n" in hook.bodies[0]["text"]
    assert hook.bodies[0]["links"]["dashboard"].endswith("/#/ports/a/gpu-1/mlx5_0%2F1")


@pytest.mark.slow
async def test_a_devices_words_stay_text_and_within_every_limit(hub, slack, pagerduty):
    nasty = "<!channel> <script>&\n\x1b[2J <http://127.0.0.1|x>" + "&" * 5000
    evidence = [Evidence(type="measure", text=nasty)] * 20
    hub.open("<!here>|x", summary=nasty, action=nasty, evidence=evidence, hosts=[nasty] * 900)
    await hub.deliver()
    (message,) = slack.bodies
    *sections, links = message["blocks"]
    assert message["text"].startswith("CRITICAL: &lt;!channel&gt; &lt;script&gt;&amp;\\n\\x1b")
    assert {section["text"]["type"] for section in sections} == {"plain_text"}
    assert "<" not in json.dumps([message["text"], sections])
    assert [each["text"].count("|") + each["text"].count("<") for each in links["elements"]] == [
        2
    ] * 3
    assert pagerduty.pages[0]["source"] == "<!here>|x"


@pytest.mark.parametrize("prefixed", [True, False])
async def test_the_standard_webhooks_library_accepts_the_signature(hub, hook, prefixed):
    hub.now, key = time.time(), b"a key of some twenty-four bytes"
    encoded = "whsec_" + base64.b64encode(key).decode()
    hub.notify(webhook=[hook.config | {"secret": encoded if prefixed else key.decode()}])
    hub.open(summary="gpu-1 runs at 80 °C")
    await hub.deliver()
    ((headers, raw),) = hook.raw
    assert Verifier(encoded).verify(raw, headers)["type"] == "alert.opened"
    with pytest.raises(WebhookVerificationError):
        Verifier(encoded).verify(raw.replace(b"80", b"90"), headers)


async def test_routing_by_severity_kind_device_and_fabric(hub, hook):
    routes = {
        "all": {},
        "pages": {"severities": ["critical"]},
        "optics": {"kinds": ["optic_degraded"]},
        "leaves": {"devices": ["LEAF-0?"]},
        "b": {"fabrics": ["b"]},
    }
    hub.notify(webhook=[hook.config | {"name": name} | route for name, route in routes.items()])
    flap = hub.open(far_end=Place("leaf-01.example.org", "swp1"))
    optic = hub.open("gpu-2", "warning", "optic_degraded")
    gap = hub.open("leaf-100", "info", "monitoring_gap", "b")
    await hub.deliver()
    told = {name: [each["alert_id"] for each in await hub.sent(receiver=name)] for name in routes}
    assert told == {
        "all": [flap, optic, gap],
        "pages": [flap],
        "optics": [optic],
        "leaves": [flap],
        "b": [gap],
    }


async def test_by_default_pagerduty_gets_pages_and_slack_warnings_too(hub, slack, pagerduty):
    for severity in ("info", "warning", "critical"):
        hub.open(severity, severity)
    await hub.wait()
    assert [title.split(":")[0] for title in slack.titles] == ["WARNING", "CRITICAL"]
    assert [page["source"] for page in pagerduty.pages] == ["critical"]


async def test_tls_is_checked_against_the_given_authority(hub, tmp_path):
    authority, context = Authority(tmp_path), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    identity = authority.server()
    context.load_cert_chain(identity.cert, identity.key)
    with Webhook(tls=context) as hook:
        trusting = {"name": "trusting", "ca_file": authority.cert, "headers": {"X-Key": "k"}}
        hub.notify(webhook=[hook.config | trusting, hook.config | {"name": "wary"}])
        results = (await hub.post("notifications/test", 200))["results"]
    assert results[0] == {"receiver": "trusting", "error": None}
    assert "certificate verify failed" in results[1]["error"]
    assert [headers["X-Key"] for headers, _ in hook.raw] == ["k"]


async def test_a_proxy_is_asked_for_the_whole_url(hub, hook):
    hub.notify(webhook=[{"url": "http://127.0.0.1:1/hook", "proxy": hook.origin}])
    hub.open()
    await hub.deliver()
    assert hook.raw[0][0]["Host"] == "127.0.0.1:1"


@pytest.mark.slow
async def test_a_test_reaches_all_and_leaves_no_incident(hub, hook, slack, pagerduty):
    results = (await hub.post("notifications/test", 200))["results"]
    assert [each["error"] for each in results] == [None] * 3
    assert hook.types == ["test.opened"] and slack.titles[0].startswith("TEST")
    assert len(pagerduty.pages) == 1 and not pagerduty.open
    await hub.post("notifications/test", 200, receiver="pagerduty", keep_open=True)
    assert len(pagerduty.open) == 1 and len(hook.bodies) == 1
    assert "webhook, slack" in (await hub.post("notifications/test", 400, receiver="x"))["detail"]
    await hub.deliver()
    assert len(await hub.logged("notification.tested")) == 2


@pytest.mark.parametrize(
    ("section", "complaint"),
    [
        ("slack: [{url: 127.0.0.1/s3cret}]", "notify.slack[0].url: expected a URL"),
        ("webhook: {url: 'http://127.0.0.1/s3cret'}", "expected a list"),
        ("webhook: [{url: 'http://127.0.0.1', kinds: [flap]}]", "one of device_down, link_flap"),
        ("webhook: [{url: 'http://127.0.0.1', severities: [page]}]", "'critical'"),
        ("webhook: [{url: 'http://127.0.0.1', secret: whsec_s3cret!}]", "expected base64"),
        ("webhook: [{url: 'http://127.0.0.1', secret: ''}]", "empty"),
        ('webhook: [{url: "http://127.0.0.1", headers: {A: "s3cret\\nB: c"}}]', "one line"),
        ("webhook: [{url: 'http://127.0.0.1'}, {url: 'http://127.0.0.1'}]", "its own `name`"),
        ("pagerduty: [{url: 'http://127.0.0.1'}]", "routing_key: this key is required"),
        ("external_url: 'http://u:s3cret@127.0.0.1'", "no login"),
    ],
)
def test_a_mistake_in_the_config_is_named_without_its_secret(tmp_path, section, complaint):
    (tmp_path / "c.yaml").write_text(f"notify:\n  {section}\n")
    with pytest.raises(InputError) as error:
        load_config(tmp_path / "c.yaml", Config)
    assert complaint in str(error.value) and "s3cret" not in str(error.value)

"""Both engines against net-snmp's snmpd."""

import time
from pathlib import Path

import pytest

from fabricmon_collectors.snmp.walks import parse_saved, recognise
from tests.collectors.snmp.rig import by_name
from tests.support.snmp_tools import AUTH_PASSWORD, PRIVACY_PASSWORD, Snmpd, run_snmp_tool

USERS = {
    "md5-des": ("MD5", "DES"),
    "sha-aes": ("SHA", "AES"),
    "sha224": ("SHA-224", "AES-192"),
    "sha256": ("SHA-256", "AES"),
    "sha384": ("SHA-384", "AES-192"),
    "sha512": ("SHA-512", "AES-256"),
    "blumenthal192": ("SHA", "AES-192"),
    "blumenthal256": ("SHA", "AES-256"),
    "cisco192": ("SHA", "AES-192-C"),
    "cisco256": ("SHA-224", "AES-256-C"),
    "signed": ("SHA-256", None),
}
ENGINE_BOOTS, DISCOVERIES = "1.3.6.1.6.3.10.2.1.2.0", "1.3.6.1.6.3.15.1.1.4.0"
LOOPBACK_BYTES = Path("/sys/class/net/lo/statistics/rx_bytes")


@pytest.fixture(scope="module")
def snmpd(tmp_path_factory):
    sent_before = int(LOOPBACK_BYTES.read_text())
    with Snmpd(tmp_path_factory.mktemp("snmpd"), USERS) as agent:
        agent.sent_before = sent_before
        yield agent


def v3(name, **changes):
    auth, privacy = USERS[name]
    login = {"user": name, "auth": auth, "auth_password": AUTH_PASSWORD}
    if privacy:
        login |= {"privacy": privacy.removesuffix("-C"), "privacy_password": PRIVACY_PASSWORD}
        login |= {"key_expansion": "cisco" if privacy.endswith("-C") else "blumenthal"}
    return {"v3": login | changes}


def target(snmpd, login):
    return [{"name": "linux", "address": snmpd.address, **login}]


@pytest.mark.slow
@pytest.mark.parametrize("user", [None, *USERS])
async def test_polls_snmpd(snmpd, poller, engine, user):
    polling = poller(
        targets=target(snmpd, v3(user) if user else {"community": "lab"}), engine=engine
    )
    loopback = (await polling.ports())["lo"]
    assert snmpd.sent_before <= loopback.values["rx_bytes"] <= int(LOOPBACK_BYTES.read_text())
    assert (loopback.state, loopback.info["mtu"]) == ("up", "65536")
    assert (polling.collection.targets, polling.messages) == ({"linux": True}, [])


@pytest.mark.parametrize(
    "login",
    [
        v3("sha256", auth_password="wrong-secret"),
        v3("sha256", user="nobody"),
        v3("sha256", auth="sha512"),
        v3("signed", user="sha256"),
        v3("sha256", user="signed"),
    ],
    ids=["password", "user", "protocol", "too little security", "too much security"],
)
async def test_wrong_v3_credentials_say_so(snmpd, poller, engine, login):
    polling = poller(targets=target(snmpd, login), engine=engine)
    collection = await polling.collect()
    assert collection.targets == {"linux": False}
    (note,) = collection.notes
    assert "credentials refused" in note.message
    assert "secret" not in note.message + note.fix


@pytest.mark.parametrize(
    ("login", "hint"),
    [
        ({"community": "wrong"}, "wrong community"),
        (v3("sha256", privacy_password="wrong-secret"), "wrong privacy password"),
        (v3("cisco256", key_expansion="blumenthal"), "key_expansion"),
    ],
)
async def test_credentials_that_get_no_answer_are_suggested(snmpd, poller, engine, login, hint):
    polling = poller(targets=target(snmpd, login), engine=engine, timeout=0.3, retries=0)
    (note,) = (await polling.collect()).notes
    assert "no answer" in note.message
    assert hint in note.fix


def read_number(snmpd, oid):
    got = run_snmp_tool(snmpd.folder, "snmpget", "-v2c", "-c", "lab", "-Oqv", snmpd.address, oid)
    return int(got.stdout)


@pytest.mark.slow
@pytest.mark.parametrize("identity", ["first", "second"], ids=["same engine ID", "new engine ID"])
async def test_v3_recovers_after_a_restart_that_does_not_raise_engine_boots(
    tmp_path, poller, engine, identity
):
    seventh_boot = f"engineID first\noldEngineID 0x80001f8804{b'first'.hex()}\nengineBoots 6"
    snmpd = Snmpd(tmp_path, {"sha256": USERS["sha256"]}, seventh_boot)
    polling = poller(targets=target(snmpd, v3("sha256")), engine=engine, timeout=1)
    with snmpd:
        assert read_number(snmpd, ENGINE_BOOTS) == 7
        assert "lo" in await polling.ports()
    config = tmp_path / "snmpd.conf"
    config.write_text(config.read_text().replace(seventh_boot, f"engineID {identity}"))
    with snmpd:
        assert read_number(snmpd, ENGINE_BOOTS) == 1
        assert "lo" in await polling.ports()


async def test_v3_engine_time_cannot_go_stale_as_gufo_asks_at_each_poll(snmpd, poller):
    polling = poller(targets=target(snmpd, v3("sha256")), engine="gufo")
    await polling.collect()
    before = read_number(snmpd, DISCOVERIES)
    await polling.collect()
    assert read_number(snmpd, DISCOVERIES) == before + 1


async def test_v3_engine_time_is_corrected_when_pysnmp_has_left_the_window(
    snmpd, poller, monkeypatch
):
    polling = poller(targets=target(snmpd, v3("sha256")), engine="pysnmp")
    await polling.collect()
    real_time = time.time
    monkeypatch.setattr(time, "time", lambda: real_time() + 200)
    assert "lo" in await polling.ports()


@pytest.mark.parametrize("options", ["-On", "-Oe", "-OnQ", "-Ont"])
def test_reads_what_snmpwalk_prints(snmpd, tmp_path, options):
    text = "".join(
        run_snmp_tool(tmp_path, "snmpwalk", "-v2c", "-c", "lab", options, snmpd.address, oid).stdout
        for oid in ("1.3.6.1.2.1.1", "1.3.6.1.2.1.2", "1.3.6.1.2.1.31")
    )
    assert recognise(text)
    parsed = parse_saved(text)
    assert parsed.skipped == []
    assert by_name(parsed.readings[0])["lo"].values["rx_bytes"] >= snmpd.sent_before

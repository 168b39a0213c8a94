"""`fabricmon enroll`. The roll-out guide's test runs an agent from its files."""

import pytest
import yaml
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from fabricmon.cli import main
from tests.support.daemon import Rig
from tests.support.tls import Authority


@pytest.fixture
def enroll(tmp_path, capsys):
    def run(*arguments, url="https://hub.example.com:9743", status=0):
        places = ["--data-dir", tmp_path / "hub", "--output", tmp_path / "agents", "--url", url]
        with pytest.raises(SystemExit) as exited:
            main(["enroll", *map(str, [*places, *arguments])])
        said = capsys.readouterr().err
        assert exited.value.code == status, said
        return said

    return run


def config_of(tmp_path, host):
    return yaml.safe_load((tmp_path / "agents" / host / "agent.yaml").read_text())


async def test_each_host_gets_a_private_token_for_itself_alone(tmp_path, enroll):
    (tmp_path / "hosts.txt").write_text("gpu-07\r\n")
    enroll("gpu-[01-02]", "--device-file", tmp_path / "hosts.txt", "--fabric", "pod-a")
    hosts = ["gpu-01", "gpu-02", "gpu-07"]
    assert len({config_of(tmp_path, host)["hub"]["token"] for host in hosts}) == 3
    assert not any(path.stat().st_mode & 0o077 for path in (tmp_path / "agents").rglob("*"))
    async with Rig(tmp_path / "hub") as rig:
        grants = [each["grant"] for each in (await rig.get("/api/v1/tokens"))["tokens"]]
    shared = {"fabrics": ["pod-a"], "tenants": None, "poller": False}
    assert grants == [shared | {"hosts": [host]} for host in hosts]


def test_a_token_is_replaced_only_on_request_and_a_refusal_changes_nothing(tmp_path, enroll):
    enroll("gpu-2")
    first = config_of(tmp_path, "gpu-2")
    assert "gpu-2 has a token already" in enroll("gpu-[1-2]", status=2)
    assert config_of(tmp_path, "gpu-2") == first and not (tmp_path / "agents/gpu-1").exists()
    enroll("gpu-[1-2]", "--replace")
    assert config_of(tmp_path, "gpu-2") != first


def test_the_key_of_an_authority_is_not_handed_out(tmp_path, enroll):
    certificate = Authority(tmp_path).cert.read_text()
    both = tmp_path / "both.pem"
    key = Ed25519PrivateKey.generate().private_bytes(
        Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()
    )
    both.write_text(key.decode() + certificate)
    enroll("gpu-1", "--ca-file", both)
    assert (tmp_path / "agents/gpu-1/ca.pem").read_text() == certificate


@pytest.mark.parametrize(
    ("hosts", "url", "said"),
    [
        ("gpu-*", "https://hub", "the host 'gpu-*'"),
        ("../gpu", "https://hub", "the host '../gpu'"),
        ("gpu-[1-", "https://hub", "unbalanced brackets"),
        ("gpu-1", "http://hub", "expected https://"),
        ("gpu-1", "hub", "--url: expected https://HOST"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, enroll, hosts, url, said):
    assert said in enroll(hosts, url=url, status=2)
    assert not (tmp_path / "agents").exists()

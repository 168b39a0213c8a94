"""A v3 reply counts only if the switch signed it. A relay on loopback damages snmpd's replies."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyasn1.codec.ber import decoder, encoder
from pysnmp.proto.mpmod.rfc3412 import SNMPv3Message
from pysnmp.proto.secmod.rfc3414.service import UsmSecurityParameters

from fabricmon_collectors.snmp.engine import SnmpError
from fabricmon_collectors.snmp.gufo_engine import check_signature
from fabricmon_collectors.snmp.settings import split_address
from tests.support.snmp_tools import AUTH_PASSWORD, Snmpd

NAME, OTHER_NAME = b"the-real-name", b"an-other-name"


class Relay(asyncio.DatagramProtocol):
    """`change` gets each reply that holds the switch's name."""

    def __init__(self, agent):
        self.agent, self.change = agent, lambda reply: reply

    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, data, sender):
        if sender != self.agent:
            self.poller = sender
            self.transport.sendto(data, self.agent)
        else:
            self.transport.sendto(self.change(data) if NAME in data else data, self.poller)


def renamed(reply):
    return reply.replace(NAME, OTHER_NAME)


def signed_in_part(length):
    def change(reply):
        message, _ = decoder.decode(reply, asn1Spec=SNMPv3Message())
        security, _ = decoder.decode(message["msgSecurityParameters"], UsmSecurityParameters())
        signature = security["msgAuthenticationParameters"].asOctets()
        security["msgAuthenticationParameters"] = signature[:length]
        message["msgSecurityParameters"] = encoder.encode(security)
        if not length:
            message["msgGlobalData"]["msgFlags"] = b"\0"
        return encoder.encode(message)

    return change


@pytest.fixture
async def relay(tmp_path):
    with Snmpd(tmp_path, {"signed": ("SHA-256", None)}, f"sysName {NAME.decode()}") as snmpd:
        transport, relay = await asyncio.get_running_loop().create_datagram_endpoint(
            lambda: Relay(split_address(snmpd.address)), local_addr=("127.0.0.1", 0)
        )
        yield relay
        transport.close()


@pytest.mark.slow
@pytest.mark.parametrize(
    "change", [renamed, signed_in_part(0), signed_in_part(1)], ids=["changed", "unsigned", "cut"]
)
async def test_a_reply_with_a_bad_signature_gives_no_reading(relay, poller, engine, change):
    address = f"127.0.0.1:{relay.transport.get_extra_info('sockname')[1]}"
    login = {"user": "signed", "auth_password": AUTH_PASSWORD}
    polling = poller(
        targets=[{"name": "leaf", "address": address}], v3=login, engine=engine, timeout=1
    )
    assert "lo" in await polling.ports()
    sound, relay.change = relay.change, change
    assert (await polling.collect()).targets == {"leaf": False}
    assert polling.emitted == []
    if engine == "gufo" and change is renamed:
        assert polling.messages == [f"leaf ({address}): a reply has a wrong signature"]
    relay.change = sound
    assert "lo" in await polling.ports()


@given(st.binary(max_size=80))
def test_any_other_bytes_are_refused(message):
    with pytest.raises(SnmpError):
        check_signature(message, "sha256", bytes(32))

"""Finds this host's InfiniBand ports, and checks which of them can send queries."""

from dataclasses import dataclass

from fabricmon.model.collector import CollectorError, Note
from fabricmon.util.selector import Selector
from fabricmon_collectors.host.collector import is_due
from fabricmon_collectors.ib_fabric import attributes
from fabricmon_collectors.ib_fabric.channel import Channel, LocalPort, WorkerLostError
from fabricmon_collectors.ib_fabric.client import MadClient
from fabricmon_collectors.ib_fabric.settings import IbFabricSettings
from fabricmon_collectors.ib_fabric.subnet import DOWN
from fabricmon_collectors.ib_fabric.worker import SUBNET_CLASS


@dataclass(frozen=True)
class ProbedPort:
    port: LocalPort
    guid: int
    linked: bool


def infiniband_ports(channel: Channel, patterns: tuple[str, ...]) -> list[LocalPort]:
    """Return the local InfiniBand ports that match, or raise an error that says why none do."""
    found = channel.local_ports()
    ports = [port for port, link_layer in found if link_layer == "InfiniBand"]
    if not found:
        raise CollectorError(
            "this host has no InfiniBand port: /sys/class/infiniband lists none",
            "Run ib_fabric on a node that is attached to the fabric.",
        )
    if not ports:
        raise CollectorError(
            "fabric queries need an InfiniBand port, and this host's RDMA ports are all Ethernet",
            "For a RoCE fabric, use the snmp or gnmi collector.",
        )
    wanted = Selector(patterns, shell=True)
    chosen = [port for port in ports if wanted.allows(*_names(port))]
    if not chosen:
        raise CollectorError(
            f"no InfiniBand port matches `ports`; this host has {', '.join(map(str, ports))}"
        )
    return chosen


def _names(port: LocalPort) -> tuple[str, ...]:
    return port.device, str(port), port.smi.device, str(port.smi)


def probe_port(channel: Channel, port: LocalPort, settings: IbFabricSettings) -> ProbedPort:
    """Read a local port's GUID and state, by a directed route of zero hops."""
    queries = (attributes.NODE_INFO, attributes.port_info(port.smi.number))
    client = MadClient(channel, port, settings, 0)
    [(_, (node_info, port_info))] = client.ask(SUBNET_CLASS, {port: (b"", queries)})
    if not node_info or not port_info:
        raise CollectorError(
            f"{port} does not answer queries about itself",
            "If the subnet has a management key, set m_key.",
        )
    state = attributes.decode_status(port_info, attributes.PortFeatures()).state
    linked = state not in DOWN or port.number == 0  # port 0 is inside a switch and has no cable
    return ProbedPort(port, attributes.decode_node_info(node_info).port_guid, linked)


class LocalPorts:
    """Finds the usable local ports. A port that hung the worker is skipped for a while."""

    RETRY_SECONDS = 300.0

    def __init__(self, channel: Channel, settings: IbFabricSettings) -> None:
        self._channel = channel
        self._settings = settings
        self._hung_at: dict[LocalPort, float] = {}

    def probe(self, now: float) -> tuple[list[ProbedPort], list[Note]]:
        ports = infiniband_ports(self._channel, self._settings.ports)
        due = [port for port in ports if is_due(self._hung_at.get(port), now, self.RETRY_SECONDS)]
        probed, failures = [], {}
        for port in due or ports:
            try:
                probed.append(probe_port(self._channel, port, self._settings))
            except CollectorError as error:
                failures[port] = error
                if isinstance(error, WorkerLostError):
                    self._hung_at[port] = now
        if not probed:
            self._hung_at.clear()
            raise next(iter(failures.values()))
        return probed, [
            Note("warning", f"{port} is not used: {error}", error.note.fix)
            for port, error in failures.items()
        ]

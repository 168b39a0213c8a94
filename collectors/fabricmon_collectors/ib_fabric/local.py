"""This host's InfiniBand ports: which there are, and which can be used now."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from fabricmon.model.collector import CollectorError, Note
from fabricmon_collectors.host.collector import is_due
from fabricmon_collectors.ib_fabric import attributes
from fabricmon_collectors.ib_fabric.asker import Asker
from fabricmon_collectors.ib_fabric.channel import Channel, LocalPort, WorkerLostError
from fabricmon_collectors.ib_fabric.settings import IbFabricSettings
from fabricmon_collectors.ib_fabric.watch import DOWN


@dataclass(frozen=True)
class Attachment:
    port: LocalPort
    guid: int
    linked: bool


def infiniband_ports(channel: Channel, patterns: tuple[str, ...]) -> list[LocalPort]:
    """Raise one error that says why there is none."""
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
    chosen = [
        port
        for port in ports
        if any(fnmatchcase(name, p) for p in patterns or "*" for name in (port.device, str(port)))
    ]
    if not chosen:
        raise CollectorError(
            f"no InfiniBand port matches `ports`; this host has {', '.join(map(str, ports))}"
        )
    return chosen


def attach(channel: Channel, port: LocalPort, settings: IbFabricSettings) -> Attachment:
    """Ask the port itself, by a directed route of no hops."""
    queries = (attributes.NODE_INFO, attributes.port_info(port.number))
    node_info, port_info = Asker(channel, port, settings, 0).subnet([(b"", queries)])[0]
    if not node_info or not port_info:
        raise CollectorError(
            f"{port} does not answer queries about itself",
            "If the subnet has a management key, set m_key.",
        )
    state = attributes.decode_status(port_info, attributes.Features()).state
    linked = state not in DOWN or port.number == 0  # port 0 is a switch's own, with no cable
    return Attachment(port, attributes.decode_identity(node_info).port_guid, linked)


class LocalPorts:
    """One that fails costs only itself; one that hung the worker is left for a while."""

    REST_SECONDS = 300.0

    def __init__(self, channel: Channel, settings: IbFabricSettings) -> None:
        self._channel = channel
        self._settings = settings
        self._hung_at: dict[LocalPort, float] = {}

    def survey(self, now: float) -> tuple[list[Attachment], list[Note]]:
        ports = infiniband_ports(self._channel, self._settings.ports)
        rested = [port for port in ports if is_due(self._hung_at.get(port), now, self.REST_SECONDS)]
        attachments, failures = [], {}
        for port in rested or ports:
            try:
                attachments.append(attach(self._channel, port, self._settings))
            except CollectorError as error:
                failures[port] = error
                if isinstance(error, WorkerLostError):
                    self._hung_at[port] = now
        if not attachments:
            self._hung_at.clear()
            raise next(iter(failures.values()))
        return attachments, [
            Note("warning", f"{port} is not used: {error}", error.note.fix)
            for port, error in failures.items()
        ]

"""Reads a subnet's counters, port states and subnet managers."""

from collections.abc import Callable, Mapping
from functools import partial

from fabricmon.model.reading import SubnetManager
from fabricmon_collectors.ib_fabric import attributes
from fabricmon_collectors.ib_fabric.client import MadClient
from fabricmon_collectors.ib_fabric.counters import CLASS_PORT_INFO, decode_capabilities
from fabricmon_collectors.ib_fabric.subnet import DOWN, Endport, KnownSubnet, PortRecord
from fabricmon_collectors.ib_fabric.topology import IbPort, is_unicast
from fabricmon_collectors.ib_fabric.worker import PERFORMANCE_CLASS, SUBNET_CLASS, MadRoute


class SubnetSweep:
    """Reads a subnet once, updating each endport's `route` and each port's record."""

    def __init__(
        self, subnet: KnownSubnet, origin: Endport, client: MadClient, clock: Callable[[], float]
    ) -> None:
        self.changed: list[IbPort] = []
        self.manager_lid = 0
        self._subnet = subnet
        self._origin = origin
        self._client = client
        self._clock = clock
        self._switches = [e for e in subnet.endports if e.is_switch and not e.skipped]
        self._adapters = [e for e in subnet.endports if not e.is_switch]
        self._status_read: set[PortRecord] = set()

    def run(self) -> None:
        now = self._clock()
        for endport in self._subnet.endports:
            endport.route, endport.read_at = None, now
        self._read_own_ports({self._origin: b""})
        if self._origin.is_unplugged:
            return
        self._update_directed_routes()
        self._find_switches()
        self._update_directed_routes()  # around the switches that have just gone silent
        self._read_switch_status()
        self._read_counters()
        self._mark_idle_links()
        self._read_switch_status()
        self._read_switch_status()  # the far ends of those that changed
        self._read_own_ports(self._due_adapters())
        for endport in self._adapters:
            endport.unresponsive = endport.route is None

    def _update_directed_routes(self) -> None:
        if self._client.is_multi_plane:
            routes = self._subnet.directed_routes(self._origin, self._subnet.endports)
            self._client.directed_routes = {e.lid: route for e, route in routes.items() if e.lid}

    def _find_switches(self) -> None:
        """Send one query to each switch, so that a dead one costs only one timeout."""
        self._identify({e: e.lid for e in self._switches if e.lid})
        if self._client.is_multi_plane:
            self._check_lids()
        self._identify(self._routes_to_silent(self._switches))
        for endport in self._switches:
            for record in endport.records:
                # No counter shows a link coming up, or leaving Init.
                if endport.unresponsive or (record.cabled and record.state != "up"):
                    record.status_due = True
            endport.unresponsive = endport.route is None

    def _check_lids(self) -> None:
        """Ask each switch for its LID. An answer by directed route does not show that it moved."""
        routes = {e: e.route for e in self._switches if e.route is not None}
        query = attributes.port_info(0)
        for endport, reply in self._client.get(SUBNET_CLASS, query, routes).items():
            if attributes.decode_lids(reply)[0] != endport.port.lid:
                endport.route = None
                self._distrust_lids(endport)

    def _distrust_lids(self, endport: Endport) -> None:
        """Stop using the LID of a node that has another one now, and those of all adapters.

        Counter replies do not name their node, so no adapter's LID can be trusted either.
        """
        self._subnet.outdated = True
        for moved in (endport, *self._adapters):
            moved.lid_moved = True

    def _routes_to_silent(self, endports: list[Endport]) -> dict[Endport, MadRoute]:
        return self._subnet.directed_routes(self._origin, [e for e in endports if e.route is None])

    def _identify(self, routes: Mapping[Endport, MadRoute]) -> None:
        for endport, reply in self._client.get(SUBNET_CLASS, attributes.NODE_INFO, routes).items():
            if self._check_guid(endport, routes[endport], reply):
                endport.route = routes[endport]

    def _check_guid(self, endport: Endport, route: MadRoute, node_info: bytes) -> bool:
        identity = attributes.decode_node_info(node_info)
        if identity.node_guid == endport.node.guid:
            endport.pkey_capacity = identity.pkey_capacity
            return True
        self._subnet.outdated = True
        if isinstance(route, int):
            self._distrust_lids(endport)
        return False

    def _read_counters(self) -> None:
        lids = {e: e.route for e in self._switches if isinstance(e.route, int)}
        lids |= {e: lid for e in self._adapters if (lid := e.lid) and self._is_routed(e)}
        due = {e: lid for e, lid in lids.items() if not e.capabilities or e.inventory_due}
        for endport, reply in self._client.get(PERFORMANCE_CLASS, CLASS_PORT_INFO, due).items():
            endport.capabilities = decode_capabilities(reply)
        cabled = {e: [record for record in e.records if record.cabled] for e in lids}
        requests = {
            (e, caps): (lid, caps.queries(tuple([record.port.number for record in cabled[e]])))
            for e, lid in lids.items()
            if (caps := e.capabilities)
        }
        started = self._clock()
        for (endport, caps), delay, replies in self._client.stream(PERFORMANCE_CLASS, requests):
            if replies[0] is not None:
                endport.route, endport.read_at = lids[endport], started + delay
            for record, counters in zip(cabled[endport], caps.decode(replies), strict=True):
                if record.take_counters(*counters):
                    self._note_change(record)
                    record.status_due = True

    def _is_routed(self, adapter: Endport) -> bool:
        """Return whether the adapter can be reached by LID, which needs an active link."""
        far = self._subnet.far_record(adapter.records[0])
        return adapter is self._origin or (far is not None and far.state in ("up", None))

    def _mark_idle_links(self) -> None:
        """Mark a link for a status read if no packet crossed it or its peer did not answer.

        This finds a pulled cable even when LinkDownedCounter is saturated.
        """
        records, endport_of = self._subnet.records, self._subnet.endport_of
        for endport in self._switches:
            for record in endport.records:
                if record in self._status_read:
                    continue
                far_port = record.port.far
                if far_port is None:
                    record.status_due |= record.cabled
                elif far := endport_of.get(far_port):
                    if far.route is None:
                        record.status_due |= record.idle or not far.skipped
                    elif record.idle and far.is_switch and not records[far_port].status_due:
                        record.status_due |= records[far_port].idle  # reading one end is enough

    def _read_switch_status(self) -> None:
        due = {e: [record for record in e.records if record.status_due] for e in self._switches}
        requests = {
            e: (e.route, tuple(map(attributes.port_info, (0, *(r.port.number for r in records)))))
            for e, records in due.items()
            if records and e.route is not None
        }
        for endport, (own, *replies) in self._client.ask(SUBNET_CLASS, requests):
            if own:
                self._take_own_port(endport, own)
                for record, reply in zip(due[endport], replies, strict=True):
                    self._take_status(endport, record, reply)

    def _due_adapters(self) -> dict[Endport, MadRoute]:
        adapters = [e for e in self._adapters if e is not self._origin and e.port.far]
        due = [e for e in adapters if e.records[0].status_due or e.unresponsive]
        return {e: e.route for e in due if e.route is not None} | self._routes_to_silent(adapters)

    def _read_own_ports(self, routes: Mapping[Endport, MadRoute]) -> None:
        """Read NodeInfo and PortInfo of adapter ports, or of port 0 if this runs on a switch."""
        requests = {
            endport: (route, (attributes.NODE_INFO, attributes.port_info(endport.own_port_number)))
            for endport, route in routes.items()
        }
        for endport, (node_info, port_info) in self._client.ask(SUBNET_CLASS, requests):
            if node_info and not self._check_guid(endport, routes[endport], node_info):
                endport.route = None
            elif node_info and port_info:
                endport.route = routes[endport]
                self._take_own_port(endport, port_info)
                if not endport.is_switch:
                    self._take_status(endport, endport.records[0], port_info)

    def _take_own_port(self, endport: Endport, port_info: bytes) -> None:
        endport.features = attributes.decode_features(port_info)
        lid, manager_lid = attributes.decode_lids(port_info)
        if lid != endport.port.lid:
            endport.lid_moved = self._subnet.outdated = True
        if endport is self._origin:
            self.manager_lid = manager_lid

    def _take_status(self, endport: Endport, record: PortRecord, port_info: bytes | None) -> None:
        if not port_info:
            return
        status = attributes.decode_status(port_info, endport.features)
        far = self._subnet.far_record(record)
        if status.state in DOWN:
            self._subnet.cut(record.port)
        self._status_read.add(record)
        if record.take_status(status):
            self._note_change(record)
            if far and (far not in self._status_read or far.state != record.state):
                far.status_due = True

    def _note_change(self, record: PortRecord) -> None:
        self.changed.append(record.port)
        self._subnet.outdated = record.fec_due = True
        self._subnet.endport_of[record.port].inventory_due = True


def read_managers(
    subnet: KnownSubnet, origin: Endport, manager_lid: int, client: MadClient
) -> tuple[SubnetManager, ...]:
    """Return the subnet managers that answer.

    `manager_lid` is the master's LID according to the local port, and may be out of date.
    """
    ask = partial(client.get, SUBNET_CLASS, attributes.MANAGER_INFO, slow=True)
    named = [endport for endport in subnet.endports if endport.port.lid == manager_lid != 0]
    known = [endport for endport in subnet.endports if endport.features.runs_manager]
    routes = _running_managers(known + named, client)
    found = ask(routes)
    # A fault may have broken the routing tables.
    missing = [e for e, route in routes.items() if e not in found and isinstance(route, int)]
    found |= ask(subnet.directed_routes(origin, missing))
    managers = [attributes.decode_manager(reply, e.node.device) for e, reply in found.items()]
    if not named and is_unicast(manager_lid):  # it runs on a node that is not yet discovered
        managers += [attributes.decode_manager(r, None) for r in ask({None: manager_lid}).values()]
    return tuple(sorted({m.guid: m for m in reversed(managers)}.values(), key=lambda m: m.guid))


def _running_managers(endports: list[Endport], client: MadClient) -> dict[Endport, MadRoute]:
    """Return routes to those that still run a manager, to avoid waiting for one that ended."""
    # Ask skipped switches too, or their managers would be reported missing.
    routes = {e: route for e in endports if (route := e.lid if e.skipped else e.route) is not None}
    requests = {e: (r, (attributes.port_info(e.own_port_number),)) for e, r in routes.items()}
    for endport, (reply,) in client.ask(SUBNET_CLASS, requests):
        if reply:
            endport.features = attributes.decode_features(reply)
    return {endport: route for endport, route in routes.items() if endport.features.runs_manager}

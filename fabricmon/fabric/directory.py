"""The devices and ports of one fabric, and the indexes that find them by name or address."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

from fabricmon.fabric.names import Place, address_family
from fabricmon.fabric.ports import Device, DeviceSource, Feed, Port, PortTable
from fabricmon.model.reading import PortReading
from fabricmon.util.name_keys import device_key, port_key, short_name

MAX_ALIASES = 8  # that one source may give one port


class Directory:
    def __init__(self) -> None:
        self.table = PortTable()
        self.by_row: list[Port | None] = [None]
        self.by_id: dict[int, Port] = {}
        self.by_address: dict[str, tuple[Port, ...]] = {}  # those that claim it, oldest first
        # The addresses that several ports claim, each with its likeliest holder at the last look.
        self.shared_addresses: dict[str, Port | None] = {}
        self.by_boot_id: dict[str, Device | None] = {}  # None where several devices report it
        self.devices: dict[Device, list[str]] = {}  # with the keys that each is known by
        self.last_id = 0
        self._by_key: dict[str, Device] = {}
        self._by_short_name: dict[str, list[Device]] = defaultdict(list)
        self._by_serial: dict[str, Port] = {}
        self._free_rows: list[int] = []

    def __iter__(self) -> Iterator[Port]:
        return iter(self.by_id.values())

    def __len__(self) -> int:
        return len(self.by_id)

    def at(self, rows: Iterable[int]) -> list[Port]:
        return [port for row in rows if (port := self.by_row[row])]

    def find_device(self, name: str) -> Device | None:
        """Find a device by name. Short and full names match, unless two domains share one."""
        key = device_key(name)
        if key in self._by_key:
            return self._by_key[key]
        short = short_name(key)
        namesakes = self._by_short_name.get(short, [])
        if len(namesakes) == 1 and (key == short or self.devices[namesakes[0]] == [short]):
            return namesakes[0]
        return None

    def namesakes(self, name: str) -> list[Device]:
        """Return the devices that have the same short name."""
        return self._by_short_name.get(short_name(device_key(name)), [])

    def find_port(self, device: str, port: str) -> Port | None:
        found = self.find_device(device)
        return found.names.get(port_key(port)) if found else None

    def find(self, place: Place) -> Port | Device | None:
        """Find the port that a place names, or the device if it names no port."""
        if place.port:
            return self.find_port(place.device, place.port)
        return self.find_device(place.device)

    def device(self, name: str) -> Device:
        """Find the device, or add it."""
        device = self.find_device(name) or Device(name)
        self.add_device_name(device, name)
        return device

    def add_device_name(self, device: Device, name: str) -> None:
        key = device_key(name)
        if key not in self._by_key:
            self._by_key[key] = device
            self.devices.setdefault(device, []).append(key)
            namesakes = self._by_short_name[short_name(key)]
            if device not in namesakes:
                namesakes.append(device)

    def drop_device_name(self, device: Device, key: str) -> None:
        keys, short = self.devices[device], short_name(key)
        keys.remove(key)
        del self._by_key[key]
        if short not in map(short_name, keys):
            self._by_short_name[short].remove(device)
            if not self._by_short_name[short]:
                del self._by_short_name[short]

    def drop_device(self, device: Device) -> None:
        for key in list(self.devices.get(device, ())):
            self.drop_device_name(device, key)
        self.devices.pop(device, None)

    def add_port(self, device: Device, name: str, port_id: int | None = None) -> Port:
        """Add a port. It gets the next id, unless it is restored with its `port_id`."""
        port_id = port_id or self.last_id + 1
        self.last_id = max(self.last_id, port_id)
        if not self._free_rows:
            self._free_rows.append(len(self.by_row))
            self.by_row.append(None)
            self.table.reserve(len(self.by_row))
        port = Port(port_id, self._free_rows.pop(), device, name)
        self.by_row[port.row] = self.by_id[port.id] = port
        self.table.id[port.row] = port.id
        self.table.is_cable[port.row] = True
        self.table.on_host[port.row] = device.kind == "host"
        device.ports.append(port)
        device.names[port_key(name)] = port
        return port

    def add_address(self, port: Port, address: str) -> None:
        others = self.by_address.get(address, ())
        self.by_address[address] = tuple(sorted((*others, port), key=lambda each: each.id))
        port.addresses += (address,)
        if others:
            self.shared_addresses.setdefault(address, None)

    def drop_address(self, port: Port, address: str) -> None:
        port.addresses = tuple(each for each in port.addresses if each != address)
        others = tuple(each for each in self.by_address.pop(address) if each is not port)
        if others:
            self.by_address[address] = others
        if len(others) < 2:
            self.shared_addresses.pop(address, None)

    def add_aliases(self, device: Device, port: Port, aliases: Iterable[str]) -> None:
        """Give the port those of the aliases that no other port has."""
        for alias in islice(aliases, MAX_ALIASES):
            device.names.setdefault(port_key(alias), port)

    def attach(self, source: DeviceSource, port: Port, reported: PortReading, time: float) -> Feed:
        """Make the port the one that the source means by this name, and return its feed.

        A source has only one feed of each port.
        """
        device, feed = source.device, port.feed_of(source.name)
        for old in filter(None, {feed, source.feeds.get(reported.name)}):
            self.detach(old)
        feed = feed or Feed(port, source, reported.name)
        feed.source, feed.name = source, reported.name
        feed.reported, feed.identified, feed.recorded = reported, True, False
        self.add_feed(feed)
        holder = device.names.get(key := port_key(feed.name))
        # A sweep that is out of date must not take away a name that the device itself uses.
        if not (holder and holder.device is device and holder.self_reported and source.remote):
            device.names[key] = port
        for alias in map(port_key, reported.aliases[:MAX_ALIASES]):
            holder = device.names.get(alias)
            earlier = holder.feed_of(source.name) if holder else None
            # An interface's name passes to another port, as when virtual functions come and go.
            if not holder or (earlier and earlier.time < time and port_key(earlier.name) != alias):
                device.names[alias] = port
        return feed

    def add_feed(self, feed: Feed) -> None:
        feed.source.feeds[feed.name] = feed
        feeds = sorted((*feed.port.feeds, feed), key=lambda each: each.source.name)
        feed.port.feeds = tuple(feeds)

    def detach(self, feed: Feed) -> None:
        """Forget a feed, and the names that only it has given its port."""
        port, device = feed.port, feed.source.device
        del feed.source.feeds[feed.name]
        port.feeds = tuple(each for each in port.feeds if each is not feed)
        for key in _given_names(feed) - reported_names(device, port):
            if device.names.get(key) is port:
                del device.names[key]

    def move_port(self, port: Port, device: Device) -> None:
        self._pass_on_names(port, None)
        port.device.ports.remove(port)
        port.device = device
        device.ports.append(port)
        self.table.on_host[port.row] = device.kind == "host"

    def drop_port(self, port: Port, survivor: Port | None = None) -> None:
        """Remove a port, and give its names and addresses to the survivor, if there is one.

        Its row stays taken until `free_row`.
        """
        self._pass_on_names(port, survivor)
        for feed in port.feeds:
            self.detach(feed)
        port.device.ports.remove(port)
        families = set(map(address_family, survivor.addresses)) if survivor else set()
        for address in port.addresses:
            self.drop_address(port, address)
            if survivor and address_family(address) not in families:
                self.add_address(survivor, address)
        del self.by_id[port.id]
        self.by_row[port.row] = None

    def _pass_on_names(self, port: Port, survivor: Port | None) -> None:
        names = port.device.names
        for key in [key for key, named in names.items() if named is port]:
            if survivor and survivor.device is port.device:
                names[key] = survivor
            else:
                del names[key]

    def note_boot_id(self, device: Device, boot_id: str) -> None:
        if self.by_boot_id.setdefault(boot_id, device) is not device:
            self.by_boot_id[boot_id] = None

    def note_serial(self, port: Port) -> None:
        serial = (port.module_serial or "").strip()
        if serial and (port.device.kind == "host" or not self.with_serial(serial)):
            self._by_serial[serial] = port

    def with_serial(self, serial: str) -> Port | None:
        """Return a port that has this module or cable, a host's if there is one."""
        port = self._by_serial.get(serial)
        current = port and self.holds(port) and (port.module_serial or "").strip() == serial
        return port if current else None

    def rebuild_indexes(self) -> None:
        """Index the present boot ids and module serials, and forget the earlier ones."""
        self.by_boot_id, self._by_serial = {}, {}
        for device in self.devices:
            for boot_id in filter(None, (source.boot_id for source in device.sources.values())):
                self.note_boot_id(device, boot_id)
        for port in self:
            self.note_serial(port)

    def holds(self, port: Port) -> bool:
        """Return whether the port still exists, and has not merged or retired."""
        return self.by_row[port.row] is port

    def free_row(self, row: int) -> None:
        self.table.clear(row)
        self._free_rows.append(row)


def _given_names(feed: Feed) -> set[str]:
    return set(map(port_key, (feed.name, *feed.identity[2][:MAX_ALIASES])))


def reported_names(device: Device, port: Port) -> set[str]:
    """Return the keys of the names that the port's sources use for it on this device."""
    own = {port_key(port.name)} if port.device is device else set()
    return own.union(*(_given_names(feed) for feed in port.feeds if feed.source.device is device))

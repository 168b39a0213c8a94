"""Who is who in one fabric. A port has one identity; names and addresses are its aliases."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from fabricmon.fabric.names import device_key, port_key, short_name
from fabricmon.fabric.ports import Device, Port, PortTable
from fabricmon.model.alert import Place


class Directory:
    def __init__(self) -> None:
        self.table = PortTable()
        self.by_row: list[Port | None] = [None]
        self.by_id: dict[int, Port] = {}
        self.by_address: dict[str, Port] = {}
        self.devices: dict[Device, list[str]] = {}  # with the keys that each is known by
        self.last_id = 0
        self._by_key: dict[str, Device] = {}
        self._by_short_name: dict[str, list[Device]] = defaultdict(list)
        self._free_rows: list[int] = []

    def __iter__(self) -> Iterator[Port]:
        return iter(self.by_id.values())

    def __len__(self) -> int:
        return len(self.by_id)

    def at(self, rows: Iterable[int]) -> list[Port]:
        return [port for row in rows if (port := self.by_row[row])]

    def find_device(self, name: str) -> Device | None:
        """A short and a full name match, unless two domains use that short name."""
        key = device_key(name)
        if key in self._by_key:
            return self._by_key[key]
        short = short_name(key)
        namesakes = self._by_short_name.get(short, [])
        if len(namesakes) == 1 and (key == short or self.devices[namesakes[0]] == [short]):
            return namesakes[0]
        return None

    def find_port(self, device: str, port: str) -> Port | None:
        found = self.find_device(device)
        return found.names.get(port_key(port)) if found else None

    def find(self, place: Place) -> Port | Device | None:
        """The port that it names, or with no port the device."""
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

    def drop_device(self, device: Device) -> None:
        for key in self.devices.pop(device, []):
            del self._by_key[key]
            others = [d for d in self._by_short_name.pop(short_name(key), []) if d is not device]
            if others:
                self._by_short_name[short_name(key)] = others

    def add_port(self, device: Device, name: str, port_id: int | None = None) -> Port:
        """`port_id` is for a port that is being restored."""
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
        if holder := self.by_address.get(address):
            holder.addresses.remove(address)
        self.by_address[address] = port
        port.addresses.append(address)

    def drop_address(self, address: str) -> None:
        self.by_address.pop(address).addresses.remove(address)

    def move_port(self, port: Port, device: Device) -> None:
        port.device.ports.remove(port)
        port.device = device
        device.ports.append(port)
        self.table.on_host[port.row] = device.kind == "host"

    def drop_port(self, port: Port, heir: Port | None = None) -> None:
        """The heir takes over its names and addresses. The row stays taken until `free_row`."""
        device = port.device
        device.ports.remove(port)
        for key in [key for key, named in device.names.items() if named is port]:
            if heir:
                device.names[key] = heir
            else:
                del device.names[key]
        for address in list(port.addresses):
            if heir:
                self.add_address(heir, address)
            else:
                self.drop_address(address)
        del self.by_id[port.id]
        self.by_row[port.row] = None

    def holds(self, port: Port) -> bool:
        """False once the port has merged or retired."""
        return self.by_row[port.row] is port

    def free_row(self, row: int) -> None:
        self.table.clear(row)
        self._free_rows.append(row)

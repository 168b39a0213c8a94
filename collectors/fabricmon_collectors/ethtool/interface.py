"""Reads one interface. `refresh` and `read` block, so they run on the watchdog's thread."""

import errno
from collections.abc import Callable
from dataclasses import dataclass
from typing import ParamSpec, TypeVar

from fabricmon.model.collector import Context
from fabricmon.model.reading import PortReading, Values
from fabricmon_collectors.ethtool import ioctl, queries
from fabricmon_collectors.ethtool.links import ETHERNET, INFINIBAND, Netdev
from fabricmon_collectors.ethtool.selection import NetdevPort, is_in_tree
from fabricmon_collectors.ethtool.stats import DRIVERS, EthtoolLayout
from fabricmon_collectors.host.ecn import ecn_info
from fabricmon_collectors.host.sysfs import non_empty, pci_id
from fabricmon_collectors.site_counters import SiteCounters, SiteLayout

P = ParamSpec("P")
T = TypeVar("T")

_NOT_A_FAULT = (errno.EOPNOTSUPP, errno.ENODEV)  # unsupported, or the interface was just removed


@dataclass
class InterfaceSample:
    port: PortReading
    errors: list[str]
    site_values: Values


class InterfaceReader:
    def __init__(self, nic: NetdevPort, context: Context, counters: SiteCounters) -> None:
        self.nic = nic
        self.driver = ""
        self.refreshed_at: float | None = None
        self._context = context
        self._info: dict[str, str] = {}
        self._names = b""
        self._name_count = 0
        self._layout = EthtoolLayout([], "")
        self._site_counters = counters
        self.site = SiteLayout([], counters)
        self._site_values: Values = {}
        self._errors: list[str] = []

    def refresh(self, link: Netdev) -> None:
        """Read the settings, which change rarely."""
        nic = self.nic
        found = self._try("driver", ioctl.driver_info, link.name)
        self.driver, version, firmware = found or (self.driver, "", "")
        info = non_empty(role="virtual" if nic.virtual else "", lag=nic.bond)
        if link.kind == "bond":
            info["role"] = "lag"
        if not nic.rdma:  # the rdma collector reports these for RDMA ports, in other spellings
            info |= non_empty(driver=self.driver, driver_version=version, firmware=firmware)
            if is_in_tree(link, self._context.sysfs_root):
                folder = self._context.sysfs_root / "class/net" / link.name
                info |= non_empty(model=pci_id(folder / "device"))
                info |= ecn_info(folder) if nic.bond else {}
        if link.hardware == ETHERNET:
            info |= self._try("DCB settings", queries.read_dcb, link.name, self.driver) or {}
            info |= non_empty(global_pause=self._try("pause", ioctl.global_pause, link.name) or "")
            if link.state == "up":  # with no link, no FEC is active
                info |= non_empty(fec=self._try("FEC mode", ioctl.active_fec, link.name) or "")
        self._info, self.refreshed_at = info, self._context.clock()

    def read(self, link: Netdev) -> InterfaceSample:
        port = PortReading(name=self.nic.name, aliases=(link.name,) if self.nic.rdma else ())
        if link.hardware == INFINIBAND:
            # IPoIB's state and traffic are not the link's. Only its PCIe counters are useful.
            values = self._try("counters", self._driver_values, link) or {}
            port.values = {name: n for name, n in values.items() if name.startswith("pcie_")}
        else:
            port.link_layer = "ethernet" if link.hardware == ETHERNET else None
            port.state, port.mac = link.state, link.own_mac
            port.info = self._info | non_empty(mtu=str(link.mtu or ""))
            port.values = self._try("counters", self._values, link) or {}
            if link.state == "up":
                port.speed_bps = self._try("speed", ioctl.speed_bps, link.name)
        errors, self._errors = self._errors, []
        site_values, self._site_values = self._site_values, {}
        return InterfaceSample(port, errors, site_values)

    def _values(self, link: Netdev) -> Values:
        """Return the counters. On an error, raise: a fallback counter would look like a jump."""
        values = dict(link.errors)
        if link.kind:
            values.pop("crc_errors", None)  # there is no wire
        # RDMA hardware bypasses the kernel's traffic counters.
        if not (self.nic.rdma and self.nic.rdma.adapter.pci_address):
            values |= link.traffic
        if self.nic.virtual:  # some drivers repeat the physical port's counters
            return values
        values |= self._try("FEC counters", queries.fec_counters, link.index) or {}
        values |= self._driver_values(link)
        if "link_downs" not in values:
            downs = queries.link_downs(link.index)
            if (downs := link.carrier_downs if downs is None else downs) is not None:
                values["link_downs"] = downs
        return values

    def _driver_values(self, link: Netdev) -> Values:
        if self.driver in DRIVERS:
            return self._read_counters(link)
        if self._site_counters:
            try:
                return self._read_counters(link)
            except OSError as error:
                if error.errno != errno.EOPNOTSUPP:  # else the driver has no counters of its own
                    raise
        return {}

    def _read_counters(self, link: Netdev) -> Values:
        # Moving PFC to another priority renames counters without changing how many there are. So
        # use the counts only if the names are the same before and after reading them.
        for _ in range(3):
            counts, names = ioctl.counts(link.name), ioctl.packed_names(link.name)
            if names == self._names and len(counts) == self._name_count:
                self._site_values = self.site.values(counts.__getitem__)
                return self._layout.values(counts)
            listed = ioctl.unpack_names(names)
            self._names, self._name_count = names, len(listed)
            self._layout = EthtoolLayout(listed, self.driver)
            self.site = SiteLayout(listed, self._site_counters)
        raise OSError(errno.EAGAIN, "The list of counters keeps changing")

    def _try(self, what: str, read: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T | None:
        """Call `read`. On an error, record it and return None, so that other reads go on."""
        try:
            return read(*args, **kwargs)
        except OSError as error:
            if error.errno not in _NOT_A_FAULT:
                self._errors.append(f"{what}: {error.strerror}")
            return None

"""Light levels, module health and PCIe links, as they read at the end of a step."""

import numpy as np

from fabricmon.features.demo.simulator.conditions import Conditions
from fabricmon.features.demo.simulator.wiring import LANES, Flags, Floats, Wiring
from fabricmon.model.signals import DARK_DBM

_PCIE_LANES = 16
_PCIE_TRANSFERS = 32e9
_LEVELS = ("low_alarm", "low_warning", "high_warning", "high_alarm")

MODULE_LIMITS = {
    f"optic_{quantity}_{level}_{unit}": limit
    for quantity, unit, limits in (
        ("rx", "dbm", (-8.9, -6.9, 4.5, 5.5)),
        ("tx", "dbm", (-5.9, -3.9, 4.5, 5.5)),
        ("bias", "amperes", (0.02, 0.03, 0.11, 0.12)),
        ("temperature", "celsius", (-5.0, 0.0, 70.0, 75.0)),
    )
    for level, limit in zip(_LEVELS, limits, strict=True)
}
PCIE_LIMITS = {
    "pcie_max_lanes": _PCIE_LANES,
    "pcie_transfers_per_second": _PCIE_TRANSFERS,
    "pcie_max_transfers_per_second": _PCIE_TRANSFERS,
}


class Gauges:
    def __init__(self, wiring: Wiring, random: np.random.Generator) -> None:
        self._wiring = wiring
        self._random = random
        ports, lanes = wiring.ports, (wiring.ports, LANES)
        self._launch = random.uniform(0.5, 2, (ports, 1)) + random.uniform(-0.3, 0.3, lanes)
        self._fibre_loss = random.uniform(0.5, 1.5, (ports, 1)) + random.uniform(0, 0.4, lanes)
        self._bias = random.uniform(0.055, 0.07, (ports, 1)) * random.uniform(0.97, 1.03, lanes)
        self._temperature = random.uniform(42, 56, ports)

    def replace_modules(self, swapped: Flags) -> None:
        """Give modules a new light level and bias, different enough to trip an old baseline."""
        self._launch[swapped] += np.where(self._launch[swapped, :1] > 0, -2.2, 2.2)
        self._bias[swapped] *= np.where(self._bias[swapped, :1] < 0.068, 1.25, 0.8)

    def read(self, conditions: Conditions, raw_ber: Floats) -> dict[str, Floats]:
        noise, module = self._random.normal, self._wiring.module
        ports, lanes = self._wiring.ports, self._launch.shape
        # Power control hides a laser's wear at first: the bias climbs before the light falls.
        launched = self._launch - 8 * np.maximum(0, conditions.laser_wear - 0.5)
        received = launched[conditions.peer] - self._fibre_loss - conditions.light_lost
        received = np.where(conditions.up[:, None], received + noise(0, 0.04, lanes), DARK_DBM)
        lit = ~conditions.shut[:, None]
        bias = self._bias * (1 + 0.45 * conditions.laser_wear + 0.003 * conditions.heat[:, None])
        temperature = (self._temperature + noise(0, 0.2, ports))[module] + conditions.heat
        speed = self._wiring.pod.speed_bps
        return {
            "optic_rx_dbm": received.round(2),
            "optic_tx_dbm": np.where(lit, launched + noise(0, 0.02, lanes), DARK_DBM).round(2),
            "optic_bias_amperes": (lit * bias * noise(1, 0.002, lanes)).round(5),
            "optic_temperature_celsius": temperature.round(1),
            "optic_supply_volts": noise(3.3, 0.005, ports)[module].round(3),
            "raw_ber": raw_ber * conditions.up,
            "effective_ber": conditions.bad_frames / speed,
            "symbol_ber": conditions.bad_frames / speed,
            "pcie_lanes": conditions.pcie_width * _PCIE_LANES,
            "pcie_read_stall_ratio": conditions.pcie_stall / 4,
            "pcie_write_stall_ratio": conditions.pcie_stall,
        }

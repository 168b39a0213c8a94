"""Reads optical sensors from ENTITY-SENSOR-MIB or Cisco's variant, and assigns them to ports."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from fabricmon.model.reading import Values
from fabricmon.model.signals import DARK_DBM, INDEX_RANGES, SIGNALS
from fabricmon_collectors.optics.limits import LEVELS, LIMITS, UNITS
from fabricmon_collectors.snmp.entities import Entities
from fabricmon_collectors.snmp.mib import OIDS, Tables
from fabricmon_collectors.snmp.profile import SnmpProfile

_STANDARD = tuple(
    f"entPhySensor{part}" for part in ("Value", "Type", "Scale", "Precision", "OperStatus")
)
_CISCO = tuple(f"entSensor{part}" for part in ("Value", "Type", "Scale", "Precision", "Status"))
_CISCO_LIMITS = tuple(f"entSensorThreshold{part}" for part in ("Value", "Severity", "Relation"))
_ARISTA_LIMITS = tuple(
    f"aristaEntSensorThreshold{part}"
    for part in ("LowCritical", "LowWarning", "HighWarning", "HighCritical")
)
_COLUMNS = {
    "entity": _STANDARD,
    "arista": _STANDARD + _ARISTA_LIMITS,
    "cisco": _CISCO + _CISCO_LIMITS,
}

_WATTS, _DBM = 6, 14
_UNITS = {3: "volts", 4: "volts", 5: "amperes", _WATTS: "dbm", 8: "celsius", _DBM: "dbm"}
_QUANTITIES = {"volts": "supply", "amperes": "bias", "celsius": "temperature"}
_DIRECTIONS = {
    "rx": re.compile(r"\b(rx|receive)", re.IGNORECASE),
    "tx": re.compile(r"\b(tx|transmit)", re.IGNORECASE),
}
_OK = 1
_NO_VALUE = 1_000_000_000  # the MIB's underflow and overflow, which also mark a missing limit
_UNIT_SCALE = 9
_MINOR, _LESS_OR_EQUAL, _GREATER_OR_EQUAL = 10, 2, 4
_RX, _TX, _BIAS = "optic_rx_dbm", "optic_tx_dbm", "optic_bias_amperes"
_MODULE_GAUGES = ("optic_temperature_celsius", "optic_supply_volts")
_LIMITS = {f"optic_{each}_{unit}": LIMITS[each].values() for each, unit in UNITS.items()}


@dataclass(frozen=True)
class Sensor:
    unit: str  # the last word of the signal's name
    value: float
    limits: dict[str, float]  # by level
    is_light: bool  # the switch gave dBm, so it cannot be a power supply's sensor

    def quantity(self, description: str) -> str | None:
        """Say what the sensor measures. Only the description tells rx power from tx power."""
        directions = (name for name, words in _DIRECTIONS.items() if words.search(description))
        return _QUANTITIES.get(self.unit) or next(directions, None)


def sensor_columns(profile: SnmpProfile, tables: Tables) -> Iterator[str]:
    """Yield the columns to walk, and stop if the first shows that there is no sensor."""
    for name in _COLUMNS.get(profile.sensors, ()):
        yield OIDS[name]
        if not tables.rows(_COLUMNS[profile.sensors][0]):
            return


def read_sensors(tables: Tables, profile: SnmpProfile) -> dict[str, Sensor]:
    """Return the working sensors by entity, with scale and precision applied."""
    names = _COLUMNS.get(profile.sensors, ())[: len(_STANDARD)]
    if not names or tables.has_failed(*names):
        return {}
    values, types, scales, precisions, states = map(tables.numbers, names)
    limits = _cisco_limits(tables) if profile.sensors == "cisco" else _arista_limits(tables)
    sensors = {}
    for entity, raw in values.items():
        kind = types.get(entity, 0)
        decimals = max(precisions.get(entity, 0), 0)  # below 0, it counts the accurate digits
        exponent = 3 * (scales.get(entity, _UNIT_SCALE) - _UNIT_SCALE) - decimals
        if kind not in _UNITS or states.get(entity, _OK) != _OK or abs(exponent) > 33:
            continue
        if abs(raw) < _NO_VALUE or (raw < 0 and _UNITS[kind] == "dbm"):
            own_limits = {
                level: _convert(limit, exponent, kind)
                for level, limit in limits.get(entity, {}).items()
                if abs(limit) < _NO_VALUE
            }
            value = _convert(raw, exponent, kind)
            sensors[entity] = Sensor(_UNITS[kind], value, own_limits, kind == _DBM)
    return sensors


def _convert(raw: int, exponent: int, kind: int) -> float:
    value = raw * 10.0**exponent
    if kind == _WATTS:
        value = round(10 * math.log10(value * 1000), 3) if value > 0 else DARK_DBM
    return round(max(value, DARK_DBM) if _UNITS[kind] == "dbm" else value, 9)


def _arista_limits(tables: Tables) -> dict[str, dict[str, int]]:
    limits: dict[str, dict[str, int]] = defaultdict(dict)
    for level, name in zip(LEVELS, _ARISTA_LIMITS, strict=True):
        for entity, limit in tables.numbers(name).items():
            limits[entity][level] = limit
    return limits


def _cisco_limits(tables: Tables) -> dict[str, dict[str, int]]:
    if tables.has_failed(*_CISCO_LIMITS):
        return {}
    values, severities, relations = map(tables.numbers, _CISCO_LIMITS)
    rows_of: dict[str, list[str]] = defaultdict(list)
    for row in values:
        rows_of[row.partition(".")[0]].append(row)
    limits: dict[str, dict[str, int]] = defaultdict(dict)
    for entity, rows in rows_of.items():
        if len(rows) == len(LEVELS):  # some releases give all four one severity and relation
            limits[entity] = dict(zip(LEVELS, sorted(values[row] for row in rows), strict=True))
            continue
        for row in rows:
            severity, relation = severities.get(row, 0), relations.get(row, 0)
            if severity >= _MINOR and 0 < relation <= _GREATER_OR_EQUAL:
                side = "low" if relation <= _LESS_OR_EQUAL else "high"
                level = "alarm" if severity > _MINOR else "warning"
                limits[entity][f"{side}_{level}"] = values[row]
    return limits


def place_sensors(sensors: dict[str, Sensor], entities: Entities) -> tuple[dict[str, Values], int]:
    """Return the values by ifIndex, and the number of optical sensors that match no port."""
    by_port: dict[str, Values] = defaultdict(dict)
    unplaced = 0
    for entity, sensor in sensors.items():
        quantity = sensor.quantity(entities.descriptions.get(entity, ""))
        owners = entities.owners(entity) if quantity else []
        unplaced += sensor.is_light and not owners
        name = f"optic_{quantity}_{sensor.unit}"
        for index, lane in owners:
            values = by_port[index]
            if not SIGNALS[name].index:
                values[name] = sensor.value
            elif lane in INDEX_RANGES["lane"]:
                values.setdefault(name, {})[str(lane)] = sensor.value
            for level, limit in sensor.limits.items() if name in _LIMITS else ():
                values.setdefault(f"optic_{quantity}_{level}_{sensor.unit}", limit)
    return by_port, unplaced


def drop_placeholders(values: Values, link_is_up: bool, zero_is_blank: bool) -> Values:
    """Remove unused lanes, and values that only mean "no reading"."""
    if zero_is_blank:
        _drop_blanks(values, link_is_up)
    rx, tx, bias = (values.get(name, {}) for name in (_RX, _TX, _BIAS))
    for light in (rx, tx):
        light.update({lane: DARK_DBM for lane, dbm in light.items() if dbm < DARK_DBM})
    for lane in {*tx, *bias}:
        if not bias.get(lane) and tx.get(lane, DARK_DBM) == rx.get(lane, DARK_DBM) == DARK_DBM:
            for lanes in (rx, tx, bias):  # no laser and no light: unused, or copper
                lanes.pop(lane, None)
    for name, limits in _LIMITS.items():
        if values.get(name) == {}:
            values = {key: value for key, value in values.items() if key not in limits}
    return {name: value for name, value in values.items() if value != {}}


def _drop_blanks(values: Values, link_is_up: bool) -> None:
    """Remove zeros. Exactly 0 dBm is a real reading only on a working lane."""
    lit = {lane for lane, amperes in values.get(_BIAS, {}).items() if amperes and link_is_up}
    for name in (_RX, _TX):
        if name in values:
            values[name] = {lane: dbm for lane, dbm in values[name].items() if dbm or lane in lit}
    for name in _MODULE_GAUGES:
        if values.get(name) == 0 and not lit:
            del values[name]

"""Downloads UFM's latest sample, and reports what is new in it."""

import asyncio
import statistics
from collections import deque
from pathlib import Path
from typing import Literal, Self

import httpx
from pydantic import Field, field_validator, model_validator

from fabricmon.model.collector import (
    Collection,
    Collector,
    CollectorError,
    CollectorSettings,
    Context,
    Note,
)
from fabricmon.model.errors import InputError
from fabricmon.model.reading import Reading
from fabricmon.model.settings import Seconds, Secret
from fabricmon.util.files import decode_text
from fabricmon.util.tls import client_context
from fabricmon_collectors.ib_fabric.naming import read_name_map
from fabricmon_collectors.site_counters import SiteCounters, SiteLayout, site_notes
from fabricmon_collectors.ufm.data_unit import DEFAULT_UNIT, DataUnit
from fabricmon_collectors.ufm.readings import sample_time, shown_data_unit, shows_dbm, to_readings
from fabricmon_collectors.ufm.table import TableError, UfmTable, read_table

MAX_BYTES = 256 * 2**20
DEFAULT_SAMPLE_SECONDS = 300.0  # UFM's default for its low-frequency endpoint
MAX_SKEW_SECONDS = 900.0


class UfmSettings(CollectorSettings):
    url: str
    """The CSV endpoint, such as `http://ufm:9001/csv/metrics`, or
    `http://ufm:9002/csv/xcset/low_freq_debug` for BER and cable fields."""
    username: str | None = None
    """For basic authentication, where a proxy in front of the endpoint asks for it."""
    password: Secret | None = None
    """That user's password."""
    ca_file: Path | None = None
    """The certificate authority to trust for `https`, instead of the system's."""
    timeout: Seconds = 30.0
    """How long one download may take."""
    node_name_map: Path | None = None
    """A file of `0xGUID "name"` lines. A node with no name there or in the CSV gets its GUID."""
    power_unit: Literal["auto", "mW", "dBm"] = "auto"
    """The unit of light levels that name none. `auto` is mW until a negative one is seen."""
    data_unit: Literal["auto", "bytes", "words"] = "auto"
    """The unit of `PortXmitDataExtended` and `PortRcvDataExtended`; a word is 4 bytes. `auto`
    finds it from the packet counts, and takes bytes if there are none."""
    counters: SiteCounters = Field(default_factory=dict)
    """Further columns of the CSV, each with a signal that no known column gives."""

    @field_validator("url")
    @classmethod
    def _is_http(cls, text: str) -> str:
        try:
            url = httpx.URL(text)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
            raise ValueError("expected a URL such as http://ufm:9001/csv/metrics")
        if url.userinfo:
            raise ValueError("give credentials as username and password, not in the URL")
        return text

    @model_validator(mode="after")
    def _credentials_come_together(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("give both username and password, or neither")
        return self


class UfmCollector(Collector[UfmSettings]):
    settings_model = UfmSettings

    def __init__(self, settings: UfmSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._endpoint = httpx.URL(settings.url).netloc.decode()  # a query may hold a token
        self._client: httpx.AsyncClient | None = None
        self._dbm = settings.power_unit == "dBm"
        self._unit: DataUnit | None = None if settings.data_unit == "auto" else settings.data_unit
        self._unit_is_assumed = False
        self._sample_times: dict[str, float] = {}  # each device's last sample, by UFM's clock
        self._newest: float | None = None
        self._gaps: deque[float] = deque(maxlen=5)
        self._skew = 0.0
        self._fresh_at = 0.0
        self._signals: set[str] = set()
        self._site_layouts: list[SiteLayout] = []

    async def collect(self) -> Collection:
        return await asyncio.to_thread(self._to_collection, await self._download())

    async def examine(self) -> list[Note]:
        if not self._sample_times:
            return []
        notes = [Note("ok", f"UFM at {self._endpoint} reports {len(self._sample_times):,} devices")]
        wanted = {"raw_ber": "BER", "optic_rx_dbm": "light levels", "link_downs": "link downs"}
        if absent := [what for signal, what in wanted.items() if signal not in self._signals]:
            fix = "Add those counters to the endpoint, or use /csv/xcset/low_freq_debug."
            notes.append(Note("warning", f"this UFM endpoint has no {', '.join(absent)}", fix))
        if self._unit_is_assumed:
            message = f"UFM's data counters are taken for {DEFAULT_UNIT}: no packet count shows it"
            fix = "Add PortXmitPktsExtended to the endpoint, or set data_unit."
            notes.append(Note("warning", message, fix))
        return notes + site_notes(self.settings.counters, self._site_layouts)

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()

    async def _download(self) -> bytearray:
        self._client = client = self._client or await asyncio.to_thread(self._new_client)
        body = bytearray()
        try:
            async with (
                asyncio.timeout(self.settings.timeout),
                client.stream("GET", self.settings.url) as response,
            ):
                if response.status_code != 200:
                    raise self._error(f"HTTP status {response.status_code}")
                async for chunk in response.aiter_raw():
                    body += chunk
                    if len(body) > MAX_BYTES:
                        raise self._error(f"the reply is larger than {MAX_BYTES >> 20} MiB")
        except TimeoutError:
            raise self._error(f"no complete reply in {self.settings.timeout:g} s") from None
        except httpx.HTTPError as error:
            raise self._error(str(error) or type(error).__name__) from None
        return body

    def _new_client(self) -> httpx.AsyncClient:
        settings = self.settings
        try:
            trust = client_context(settings.ca_file)
        except InputError as error:
            raise CollectorError(str(error)) from None
        auth = None
        if settings.username is not None and settings.password is not None:
            auth = (settings.username, settings.password.get_secret_value())
        # UFM is inside the cluster, so use no proxy. Compression would defeat the size limit.
        headers = {"Accept-Encoding": "identity"}
        return httpx.AsyncClient(
            verify=trust, auth=auth, headers=headers, timeout=None, trust_env=False
        )

    def _error(self, cause: str, fix: str = "") -> CollectorError:
        return CollectorError(f"UFM at {self._endpoint}: {cause}", fix)

    def _to_collection(self, body: bytearray) -> Collection:
        table = self._table(body)
        self._site_layouts = [next(iter(table.rows.values())).header.site]
        path, now = self.settings.node_name_map, self.context.clock()
        names, notes = read_name_map(path) if path else ({}, [])
        if self.settings.power_unit == "auto" and not self._dbm:
            self._dbm = any(map(shows_dbm, table.rows.values()))
        self._track_clock(max(sample_time(row) or 0 for row in table.rows.values()) or now, now)
        unit = self._data_unit(table)
        readings = self._new_only(to_readings(table, names, self._dbm, now - self._skew, unit))
        frozen = now - self._fresh_at > 3 * self._interval()
        if frozen:
            message = f"UFM at {self._endpoint} keeps serving the same old sample"
            notes.append(Note("warning", message, "Check that UFM Telemetry is collecting."))
        if self._skew:
            message = f"UFM at {self._endpoint} has a clock that is far from this host's"
            notes.append(Note("warning", message, "Check both clocks."))
        if table.skipped:
            notes.append(Note("warning", f"UFM at {self._endpoint} sends invalid rows"))
        return Collection(readings, {self._endpoint: not frozen}, table.skipped, notes)

    def _data_unit(self, table: UfmTable) -> DataUnit:
        """Return the unit. Bytes are final, as words only mean that nothing has shown bytes."""
        if self.settings.data_unit == "auto" and self._unit != "bytes":
            self._unit = shown_data_unit(table) or self._unit
        self._unit_is_assumed = not self._unit and any(r.header.data for r in table.rows.values())
        return self._unit or DEFAULT_UNIT

    def _table(self, body: bytearray) -> UfmTable:
        try:
            table = read_table(decode_text(bytes(body)), self.settings.counters)
        except TableError as error:
            raise self._error(str(error), "The URL's path must start with /csv.") from None
        if not table.rows:
            raise self._error("the CSV lists no port", "UFM may not have its first sample yet.")
        return table

    def _track_clock(self, newest: float, now: float) -> None:
        """Learn how often UFM samples, and the offset to apply if its clock is far from ours."""
        if newest == self._newest:
            return
        if self._newest is not None and newest > self._newest:
            self._gaps.append(newest - self._newest)
        self._newest, self._fresh_at = newest, now
        allowed = max(MAX_SKEW_SECONDS, 2 * self._interval())
        if -60 <= now - newest <= allowed:
            self._skew = 0.0
        elif not -60 <= now - newest - self._skew <= allowed:
            self._skew = now - newest

    def _interval(self) -> float:
        sampling = statistics.median_low(self._gaps) if self._gaps else DEFAULT_SAMPLE_SECONDS
        return min(max(sampling, self.context.interval), 86400)

    def _new_only(self, readings: list[Reading]) -> list[Reading]:
        """Drop samples already reported. UFM repeats its last one, even after it has stopped."""
        self._signals = {name for each in readings for port in each.ports for name in port.values}
        fresh = [each for each in readings if each.time != self._sample_times.get(each.device)]
        self._sample_times = {each.device: each.time for each in readings}
        for each in fresh:
            each.time = max(each.time + self._skew, 0)
            # Rank below `ib_fabric`, which reads the same counters more often.
            each.fabric, each.interval, each.rank = self.context.fabric, self._interval(), -1
        return fresh

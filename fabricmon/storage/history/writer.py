"""Write the history of an engine's fabrics, and restore their state after a restart."""

from collections.abc import Collection

import sqlalchemy as sa

from fabricmon.detect.engine import Engine
from fabricmon.fabric.state import Fabric
from fabricmon.storage.alerts import AlertBuffer, load_alerts
from fabricmon.storage.errors import failing_as
from fabricmon.storage.history.activity import MEASURE_OF
from fabricmon.storage.history.recorder import Recorder
from fabricmon.storage.packing import unpack
from fabricmon.storage.settings import HistorySettings
from fabricmon.storage.sql import storable
from fabricmon.storage.store import Store, Write
from fabricmon.storage.tables import alerts, fabrics


class HistoryWriter:
    """The write buffer of all fabrics. It gives each a `Recorder`, and joins their writes."""

    label = "Keeper"

    def __init__(self, engine: Engine, store: Store, settings: HistorySettings) -> None:
        self.engine, self.store, self.settings = engine, store, settings
        self.alerts = AlertBuffer()
        self.recorders: dict[str, Recorder] = {}
        self._last = False
        store.buffers += [self, self.alerts]
        engine.on_fabric.append(self._listen)
        for fabric in engine.fabrics:
            self._listen(fabric)

    def _listen(self, fabric: Fabric) -> None:
        fabric.observer = self.recorders[fabric.name] = Recorder(fabric)

    @failing_as("cannot read the database")
    def restore(self, connection: sa.Connection, only: Collection[str] = ()) -> None:
        """Restore the fabrics in `only`, or all, with their alerts. Call it before any reading."""
        wanted = {storable(name) for name in only}
        stored = connection.scalars(sa.select(fabrics.c.fabric)).all()
        alerted = connection.scalars(sa.select(alerts.c.fabric).distinct()).all()
        for key in sorted({*stored, *alerted}):
            if not only or key in wanted:
                name = self._restore_fabric(connection, key) if key in stored else key
                self.engine.watch(name).correlator.restore(load_alerts(connection, key))

    def _restore_fabric(self, connection: sa.Connection, key: str) -> str:
        own = sa.select(fabrics.c.watching, fabrics.c.data).filter_by(fabric=key)
        watching, data = map(unpack, connection.execute(own).one())
        name = self.engine.watch(data["name"]).fabric.name
        self.recorders[name].restore(connection, watching, data)
        self.engine.now = max(self.engine.now, data["now"])
        return name

    def prepare_last_commit(self) -> None:
        """Make the next commit store every counter and gauge in full."""
        self._last = True

    def want_minutes(self) -> None:
        """Make the next commit also store the minutes of traffic that have not settled."""
        for recorder in self.recorders.values():
            recorder.activity.wanted = True

    def want_summaries(self, signals: Collection[str]) -> None:
        """Store all readings of these signals soon. `behind` is true until that is done."""
        for recorder in self.recorders.values():
            recorder.activity.wanted |= not MEASURE_OF.keys().isdisjoint(signals)
            read = recorder.checkpoints.read
            recorder.checkpoints.wanted.update(each for each in read if each.name in signals)

    @property
    def behind(self) -> bool:
        return any(recorder.checkpoints.wanted for recorder in self.recorders.values())

    def drain(self) -> Write | None:
        last, self._last = self._last, False
        recorders = list(self.recorders.values())
        steps = [step for each in recorders for step in each.drain(self.engine.now, last)]

        def apply(connection: sa.Connection) -> None:
            for step in steps:
                step(connection)

        def lost() -> None:
            for recorder in recorders:
                recorder.store_all_again()

        return Write(apply, lost=lost) if steps else None

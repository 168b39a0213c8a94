"""A daemon whose delivery workers move only when told to, and alerts that a test writes itself."""

import copy
import json

from fabricmon.daemon.config import Config
from fabricmon.detect.active import ActiveAlert, Tracking, Update
from fabricmon.detect.alert import SEVERITY_ORDER, Alert, Change
from fabricmon.fabric.names import Place
from fabricmon.features.demo.simulator import Pod, Simulation, Visibility
from fabricmon.features.notify.component import Notify
from fabricmon.features.oncall.component import OnCall
from fabricmon.storage.tables import log
from fabricmon.util.ids import new_id
from tests.support.daemon import Rig


class Hub(Rig):
    async def __aexit__(self, *exception):
        await super().__aexit__(*exception)
        assert not self.core.errors and not self.core.store.lost

    def clock(self):
        return self.now

    @property
    def oncall(self):
        return self.core.component(OnCall)

    @property
    def notifying(self):
        return self.core.component(Notify)

    def review(self, updates=()):
        for component in (self.oncall, self.notifying):
            component.evaluated(updates)

    def notify(self, **section):
        """As after SIGHUP."""
        self.config["notify"] = section
        before, self.core.config = self.core.config, Config.model_validate(self.config)
        self.notifying.reconfigure(before)

    async def deliver(self):
        """Send all that is due now."""
        while True:
            await self.core.commit()
            if not any([await worker.step() for worker in self.notifying.workers.values()]):
                return

    async def wait(self, seconds=10, step=1):
        """Let time pass with no readings, and with the rules standing still."""
        for _ in range(round(seconds / step)):
            self.review()
            await self.deliver()
            self.now += step

    async def run(self, simulation, seconds):
        for _ in range(round(seconds / simulation.interval)):
            readings = simulation.step()
            self.now = max(self.now, readings[-1].time)
            self.core.ingest(readings)
            self.core.evaluate(self.now)
            if any(worker.queue.waiting for worker in self.notifying.workers.values()):
                await self.deliver()
        assert await self.core.commit()

    def open(self, device="gpu-1", severity="critical", kind="link_flap", fabric="a", **more):
        alert = Alert(
            id=new_id(self.now),
            kind=kind,
            severity=severity,
            current_severity=severity,
            began_at=self.now - 20,
            opened_at=self.now,
            updated_at=self.now,
            fabric=fabric,
            culprit=Place(device, "mlx5_0/1"),
            **{"summary": f"Link {device} mlx5_0/1 is bad", "action": "Reseat it."} | more,
        )
        self.core.engine.watch(fabric).tracker.active[alert.id] = ActiveAlert(alert, Tracking())
        self.change(alert.id)
        return alert.id

    def change(self, key, **changes):
        open_alerts = next(
            w.tracker.active for w in self.core.engine.watched.values() if key in w.tracker.active
        )
        alert = open_alerts[key].alert
        for name, value in changes.items():
            setattr(alert, name, value)
        alert.severity = max(alert.severity, alert.current_severity, key=SEVERITY_ORDER.get)
        change = Change(time=self.now, event="sharpened", text="")
        updates = [Update(copy.copy(alert), Tracking(), change)]
        if alert.state == "resolved":
            del open_alerts[key]
        self.core.history.alerts.add(updates)
        self.review(updates)

    def resolve(self, key, superseded_by=None):
        how = {"resolution": "superseded" if superseded_by else "mended"}
        self.change(key, state="resolved", resolved_at=self.now, superseded_by=superseded_by, **how)

    async def post(self, path, status=201, **body):
        response = await self.http.post(f"/api/v1/{path}", json=body)
        assert response.status_code == status, response.text
        return response.json()

    async def delete(self, path):
        response = await self.http.delete(f"/api/v1/{path}")
        assert response.status_code == 200, response.text
        return response.json()

    async def silence(self, duration="1h", **selectors):
        return await self.post("silences", duration=duration, comment="work", **selectors)

    async def sent(self, **filters):
        """Oldest first."""
        return (await self.get("/api/v1/notifications", limit=1000, **filters))["notifications"][
            ::-1
        ]

    async def logged(self, action):
        rows = await self.core.query(
            lambda c: c.execute(log.select().filter_by(action=action)).all()
        )
        return [row._asdict() | json.loads(row.detail) for row in rows]


def small_fabric(*names, **options):
    shape = {"hosts": 8, "rails": 4, "spines": 2, "spare_ports": 0} | options.pop("pod", {})
    options.setdefault("view", Visibility(rich=False))
    return Simulation([Pod(name, **shape) for name in names or ["a"]], **options)

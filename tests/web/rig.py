"""What the tests of the API share."""

import sqlalchemy as sa

from fabricmon.detect.active import Tracking, Update
from fabricmon.detect.alert import Alert
from fabricmon.fabric.names import Place
from fabricmon.features.demo.simulator import Pod, Simulation
from tests.support.daemon import START

ROLES = ("viewer", "auditor", "operator", "admin", "ingest")
TOKENS = {role: f"the-token-of-the-{role}" for role in ROLES}
WITH_TOKENS = {"tokens": [{"name": role, "role": role, "token": TOKENS[role]} for role in ROLES]}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


async def start_storm(rig):
    """A pod with a pause storm from gpu-003 mlx5_2/1, whose alert is firing."""
    simulation = Simulation([Pod("pod", hosts=8)])
    await rig.play(simulation, 60)
    storm = simulation.inject("pause_storm", "pod", "gpu-003", "mlx5_2/1")
    await rig.play(simulation, 90)
    return simulation, storm


def make_alert(name, opened=0, resolved=None, device="gpu-1", far=None, **others):
    """Times are seconds from `START`."""
    severity = others.pop("severity", "warning")
    return Alert(
        **{"kind": "link_flap", "fabric": "pod", "summary": "It flaps", "action": "Mend it"}
        | others,
        id=name,
        severity=severity,
        current_severity=severity,
        state="firing" if resolved is None else "resolved",
        began_at=START + opened,
        opened_at=START + opened,
        updated_at=START + opened,
        resolved_at=None if resolved is None else START + resolved,
        culprit=Place(device, "mlx5_0/1"),
        far_end=Place(far, "swp1") if far else None,
    )


async def store(rig, *alerts):
    rig.core.history.alerts.add([Update(alert, Tracking(), None) for alert in alerts])
    assert await rig.core.commit()


class Outage:
    """While it lasts, every statement fails as SQLite's do on a dead disk; or only the writes."""

    def __init__(self, rig, writes_only=False):
        self._database, self._writes_only = rig.core.database, writes_only

    def __enter__(self):
        sa.event.listen(self._database, "before_cursor_execute", self._fail)

    def __exit__(self, *exception):
        sa.event.remove(self._database, "before_cursor_execute", self._fail)

    def _fail(self, connection, cursor, statement, *_):
        if not self._writes_only or statement.lstrip().startswith(("INSERT", "UPDATE", "DELETE")):
            cause = connection.dialect.dbapi.OperationalError("disk I/O error")
            raise sa.exc.OperationalError(statement, None, cause)

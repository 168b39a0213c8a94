"""The cabling plans that maintenance windows bring.

Such a plan takes the place of the config's when its window begins. It outlasts the window, and
holds until a later window brings another, or the config's plan changes.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from fastapi import HTTPException
from pydantic import Field

from fabricmon.fabric.plans.loader import parse_plan
from fabricmon.fabric.plans.plan import Plan
from fabricmon.features.oncall.journal import Journal
from fabricmon.features.oncall.silences import Silence
from fabricmon.storage import log
from fabricmon.storage.tables import fabrics, silences, window_plans

Key = tuple[str, str]  # a silence's id, and a fabric

_PLANS = window_plans.c


@dataclass(frozen=True)
class PlanRecord:
    fabric: str
    name: str
    links: int
    ended: Annotated[
        Literal["dropped", "replaced"] | None,
        Field(description="`replaced` means that the config's plan has changed since"),
    ]


@dataclass
class WindowPlan:
    silence_id: str
    plan: Plan
    config_digest: str | None
    replaced: bool = False


@dataclass(frozen=True)
class WindowPlans:
    """The plans of the windows that have begun."""

    latest: dict[str, WindowPlan] = field(default_factory=dict)  # by fabric
    windows: frozenset[Key] = frozenset()  # all that have brought one

    def choose(
        self, fabric: str, configured: Plan | None, journal: Journal, now: float
    ) -> Plan | None:
        """Return the plan of a window if that holds for the fabric, and else None."""
        brought = self.latest.get(fabric)
        if brought is None or brought.replaced:
            return None
        digest = configured.digest if configured else ""
        if brought.config_digest is None:
            brought.config_digest = digest
            own = window_plans.update().filter_by(silence_id=brought.silence_id, fabric=fabric)
            journal.add(lambda connection: connection.execute(own, {"config_digest": digest}))
        elif brought.config_digest != digest:
            brought.replaced = True
            ids = [key for key, name in self.windows if name == fabric]
            journal.add(lambda c: _mark_replaced(c, ids, fabric, brought.silence_id, now))
            return None
        return brought.plan


def _mark_replaced(
    connection: sa.Connection, ids: list[str], fabric: str, latest: str, now: float
) -> None:
    own = window_plans.update().filter_by(fabric=fabric, ended=None)
    connection.execute(own.where(_PLANS.silence_id.in_(ids)), {"ended": "replaced"})
    log.append(connection, now, log.SYSTEM, "plan.replaced", latest, fabric=fabric)


def refresh(connection: sa.Connection, known: WindowPlans, now: float) -> WindowPlans:
    """Read the plans of the windows that have begun. Those in `known` are not parsed again."""
    begun = (silences.c.starts_at <= now) & (silences.c.starts_at < silences.c.ends_at)
    query = sa.select(_PLANS.silence_id, _PLANS.fabric, _PLANS.config_digest, _PLANS.ended)
    query = query.join(silences, silences.c.id == _PLANS.silence_id).where(begun)
    query = query.add_columns(silences.c.starts_at, silences.c.created_at)
    rows = [row for row in connection.execute(query) if row.ended != "dropped"]
    rows.sort(key=lambda row: (max(row.starts_at, row.created_at), row.silence_id))
    latest = {row.fabric: row for row in rows if not row.ended}
    return WindowPlans(
        {
            fabric: _load(connection, row, known.latest.get(fabric))
            for fabric, row in latest.items()
        },
        frozenset((row.silence_id, row.fabric) for row in rows),
    )


def _load(connection: sa.Connection, row: Any, known: WindowPlan | None) -> WindowPlan:
    if known and known.silence_id == row.silence_id:
        return known
    own = sa.select(_PLANS.text, _PLANS.name).filter_by(
        silence_id=row.silence_id, fabric=row.fabric
    )
    return WindowPlan(row.silence_id, parse_plan(*connection.execute(own).one()), row.config_digest)


def attach(connection: sa.Connection, window: Silence, plan: Plan, text: str) -> None:
    """Store the plan for each fabric that its rows name, or else for the window's only fabric."""
    links = Counter(link.fabric for link in plan.links)
    if common := links.pop("", 0):
        known = sorted(
            filter(window.fabrics.allows, connection.scalars(sa.select(fabrics.c.fabric)))
        )
        if len(known) != 1:
            choice = f"one of {', '.join(known)}" if known else "one that has sent readings"
            raise HTTPException(400, f"fabric: say which fabric the plan is for, {choice}")
        links[known[0]] += common
    for fabric, count in links.items():
        if not window.fabrics.allows(fabric):
            raise HTTPException(400, f"plan: it has rows for {fabric}, which the window leaves out")
        row = {"silence_id": window.id, "fabric": fabric, "name": plan.name, "links": count}
        connection.execute(window_plans.insert(), row | {"text": text})
    detail = {"name": plan.name, "links": dict(links), "digest": plan.digest}
    log.append(connection, window.created_at, window.created_by, "plan.added", window.id, **detail)


def drop(connection: sa.Connection, silence_id: str, by: str, now: float) -> None:
    """Take a window's plan back, so that the plan before it holds again."""
    own = window_plans.update().filter_by(silence_id=silence_id)
    if not connection.execute(own, {"ended": "dropped"}).rowcount:
        raise HTTPException(404, "no window with this id has brought a plan")
    log.append(connection, now, by, "plan.dropped", silence_id)


def records(connection: sa.Connection, ids: Iterable[str]) -> dict[str, list[PlanRecord]]:
    """Describe the plans of these windows."""
    found: dict[str, list[PlanRecord]] = {key: [] for key in ids}
    query = sa.select(_PLANS.silence_id, _PLANS.fabric, _PLANS.name, _PLANS.links, _PLANS.ended)
    query = query.where(_PLANS.silence_id.in_(list(found))).order_by(_PLANS.fabric)
    for key, *record in connection.execute(query):
        found[key].append(PlanRecord(*record))
    return found

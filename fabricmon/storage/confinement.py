"""The fabrics and tenants whose data a caller may see."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import sqlalchemy as sa

from fabricmon.util.selector import Selector

T = TypeVar("T")


@dataclass(frozen=True)
class Confinement:
    """None means all. What lies outside must look exactly as if it did not exist."""

    fabrics: Sequence[str] | None = None  # patterns
    tenants: Sequence[str] | None = None  # exact names

    def __bool__(self) -> bool:
        return self.fabrics is not None or self.tenants is not None

    def has_fabric(self, name: str) -> bool:
        return self.fabrics is None or self._fabrics.matches(name)

    def has_tenant(self, name: str) -> bool:
        return self.tenants is None or name in self.tenants

    def of_fabrics(self, by_fabric: Mapping[str, T]) -> dict[str, T]:
        return {name: each for name, each in by_fabric.items() if self.has_fabric(name)}

    def condition(
        self, connection: sa.Connection, fabric: sa.ColumnElement[str]
    ) -> sa.ColumnElement[bool]:
        """Return the condition that keeps a column of fabrics' names within the confinement."""
        if self.fabrics is None:
            return sa.true()
        names = connection.scalars(sa.select(fabric).distinct())
        return fabric.in_([name for name in names if name and self.has_fabric(name)])

    @cached_property
    def _fabrics(self) -> Selector:
        return Selector(self.fabrics, shell=True, any_case=False)  # `a` and `A` are two fabrics


UNCONFINED = Confinement()

"""What a rule file declares: its kinds of alert, its thresholds and how it is run."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass

from fabricmon.detect.finding import Finding
from fabricmon.detect.view import View
from fabricmon.fabric.health.limits import RuleSettings
from fabricmon.model.settings import Settings


@dataclass(frozen=True)
class Kind:
    """A kind of alert, and one row of the table of kinds. It has a runbook page of its name."""

    name: str
    family: str  # findings of one family about one link or device are one fault
    meaning: str
    _: KW_ONLY
    # A finding is only a symptom if a fault of one of these kinds reaches its ports or `suspects`.
    inhibited_by: tuple[str, ...] = ()
    # A fault that is back within so many seconds must then stay away for as long to be mended.
    relapse_seconds: float = 0.0
    # It is judged over minutes of back-pressure, and so outlasts its cause. Such kinds are one
    # condition in different shapes, and each keeps an alert of the other open.
    chronic: bool = False
    # It is over at once, and often read after its cause has passed. So it is matched by time.
    momentary: bool = False
    drains: bool = False  # a host that causes it is unfit for jobs


@dataclass(frozen=True)
class Rule:
    """A rule has the name of its file, which is also its section under `rules` in the config."""

    find: Callable[..., Iterable[Finding]]  # takes a `View` and the thresholds
    thresholds: type[RuleSettings]
    _: KW_ONLY
    kinds: tuple[Kind, ...] = ()  # those that no earlier rule has declared
    # It is blind if it has none of these: signals, or `state`, `speed`, `peer`, `subnet` and
    # `switch`, which is the traffic of a switch.
    needs: tuple[str, ...]
    slow: bool = False  # it looks at minutes of data, so it need not run at every reading
    also_takes: tuple[str, ...] = ()  # the thresholds of these other rules
    by_link: bool = False  # it judges each link that `View.ports` lists, apart from the others

    @property
    def name(self) -> str:
        return self.find.__module__.rpartition(".")[2]

    @property
    def description(self) -> str | None:
        return inspect.getmodule(self.find).__doc__

    def sections(self, settings: Settings) -> tuple[RuleSettings, ...]:
        """Return the sections of `rules` that it takes, its own first."""
        return tuple(getattr(settings, name) for name in (self.name, *self.also_takes))

    def run(self, view: View, settings: Settings) -> list[Finding]:
        own, *others = self.sections(settings)
        return list(self.find(view, own, *others)) if own.enabled else []

"""The message with which a maintenance window closes. It is for channels, and pages nobody."""

import msgspec

from fabricmon.fabric import words
from fabricmon.features.notify import wording
from fabricmon.features.notify.dispatch import Dispatcher
from fabricmon.features.notify.notice import Identity, Message
from fabricmon.features.notify.threads import Thread
from fabricmon.features.oncall.closing import Closing
from fabricmon.features.oncall.silences import Silence
from fabricmon.util.times import rfc3339

_OUTCOMES = {"down": "did not come back", "worse": "came back worse", "unknown": "can't be seen"}


def tell(
    dispatcher: Dispatcher, silence: Silence, fabric: str, closing: Closing, now: float
) -> None:
    found = [f"{count} {_OUTCOMES[outcome]}" for outcome, count in closing.counts.items() if count]
    where = ", ".join(f"{name} {value}" for name, value in silence.selectors.items())
    links = words.count(closing.links, "link")
    message = Message(
        title=wording.line(
            f"MAINTENANCE CLOSED on {where}: of {links}, "
            f"{', '.join(found) or 'all are back as they were'} [{fabric}]"
        ),
        action=f"See them all with `fabricmon silence show {silence.id}`." if found else "",
        details=wording.listed(list(map(str, closing.problems)), sum(closing.counts.values())),
        links={"dashboard": dispatcher.site.dashboard(fabric)},
    )
    data = msgspec.to_builtins(closing) | {
        "id": silence.id,
        "fabric": fabric,
        "comment": silence.comment,
        "closed_at": rfc3339(closing.closed_at),
    }
    del data["v"]
    devices = {end.device for each in closing.problems for end in (each.end, each.far_end) if end}
    devices.update(silence.devices.globs or [""])
    for receiver in dispatcher.receivers.values():
        route = receiver.settings
        wanted = ("warning" if found else "info") in route.severities and not route.kinds
        if wanted and receiver.fabrics.allows(fabric) and receiver.devices.allows(*devices):
            thread = Thread(
                receiver=receiver.name,
                subject=silence.id,
                fabric=fabric,
                key=silence.id,
                identity=Identity("info", "maintenance"),
                severity="info",
                began_at=silence.starts_at,
                shadow=receiver.shadow,
            )
            dispatcher.queue(receiver, thread, "maintenance", "closed", message, data, now)

"""Add signals to the catalogue before anything has read it, and follow them through a daemon."""

import asyncio
import sys

from fabricmon.model.signals import SIGNALS, Signal

NEW = (
    Signal("new_errors", "counter", "error", "events", "New", standard=True),
    Signal("new_marks", "counter", "congestion", "packets", "New", "queue", summarised=True),
    Signal("new_bytes", "counter", "traffic", "bytes", "New"),
    Signal("optic_new", "gauge", "optic", "volts", "New", steady=True, summarised=True, steps=100),
)


async def check(folder):
    from tests.features.reports.rig import row
    from tests.support.daemon import Rig
    from tests.support.watch import port, reading

    async with Rig(folder, metrics={"detail": "standard"}) as rig:
        for step in range(10):
            values = {"new_errors": step, "new_marks": {"3": 10 * step}, "new_bytes": 100 * step}
            await rig.feed([reading(10 * step, port(**values, optic_new=1.25))])

        shown = (await rig.get("/api/v1/port", fabric="default", device="h", port="p"))["near_end"]
        assert {each["signal"] for each in shown["values"]} == {each.name for each in NEW}
        charted = {each["signal"] for each in shown["series"]}
        assert charted == {"new_errors", "new_marks", "optic_new"}

        metrics = (await rig.http.get("/metrics")).text
        assert 'fabricmon_port_new_errors_total{fabric="default",device="h",port="p"} 9' in metrics
        assert "fabricmon_port_new_bytes_total{" not in metrics

        rig.core.history.prepare_last_commit()
        assert await rig.core.commit()
        await rig.crash()
        await rig.feed([reading(100, port(new_errors=12))])
        assert (await row(rig, "errors", ("h", "p")))["errors"] == {"new_errors": 12}
        assert (await row(rig, "congestion", ("h", "p")))["totals"] == {"new_marks": 90}
        assert (await row(rig, "optics", ("h", "p")))["new_mean"] == 1.25
    print("checked")


if __name__ == "__main__":
    SIGNALS.update({signal.name: signal for signal in NEW})
    asyncio.run(check(sys.argv[1]))

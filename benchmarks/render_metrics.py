"""CPU time to render a million series, beside prometheus-client's for the same series.

Then one scrape of 100,000 ports at each level of detail, with its longest step on the event loop.
"""

import asyncio
import sys
import time
from collections.abc import Iterator
from itertools import pairwise
from statistics import median

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.parser import text_string_to_metric_families

from fabricmon.detect.engine import Engine
from fabricmon.features.demo.simulator import Pod, Simulation, Visibility
from fabricmon.features.metrics.exposition import Exposition
from fabricmon.features.metrics.routes import stream
from fabricmon.features.metrics.settings import LEVELS, MetricsSettings

TARGET = 20
RUNS = 3
FULL = MetricsSettings(detail="full")


def watched_fabric(hosts: int) -> Engine:
    """A RoCE pod with about 32 ports for each host, and 20 counters on each."""
    pod = Pod("pod", hosts=hosts, hosts_per_leaf=32, spines=32, host_names="gpu-{:04d}")
    simulation, engine = Simulation([pod], view=Visibility(rich=False)), Engine()
    for _ in range(4):
        engine.ingest(simulation.step())
        engine.evaluate(simulation.time)
    return engine


class Peer:
    """A custom collector, which is prometheus-client's fastest way. Its labels are ready made."""

    def __init__(self, text: str) -> None:
        self._families = [
            (
                family.name,
                family.type,
                names := sorted({name for each in family.samples for name in each.labels}),
                [([each.labels.get(n, "") for n in names], each.value) for each in family.samples],
            )
            for family in text_string_to_metric_families(text)
        ]

    def collect(self) -> Iterator[Metric]:
        for name, kind, labels, samples in self._families:
            make = CounterMetricFamily if kind == "counter" else GaugeMetricFamily
            family = make(name, "", labels=labels)
            for values, value in samples:
                family.add_metric(values, value)
            yield family


def count_series(text: bytes) -> int:
    return text.count(b"\n") - text.count(b"\n# ") - text.startswith(b"# ")


def step_times(steps: Iterator[bytes]) -> list[float]:
    marks = [time.process_time(), *(time.process_time() for _ in steps)]
    return [after - before for before, after in pairwise(marks)]


def compare() -> float:
    engine, exposition = watched_fabric(hosts=1280), Exposition()
    cold = sum(step_times(exposition.render(engine, FULL, engine.now)))
    ours = median(sum(step_times(exposition.render(engine, FULL, engine.now))) for _ in range(RUNS))
    text = b"".join(exposition.render(engine, FULL, engine.now))

    registry = CollectorRegistry()
    registry.register(Peer(text.decode()))
    began = time.process_time()
    peer_text = generate_latest(registry)
    theirs = time.process_time() - began
    assert count_series(peer_text) == count_series(text) >= 1_000_000

    print(f"{count_series(text):,} series of {len(engine.fabrics[0].ports):,} simulated ports")
    print(f"fabricmon          {ours:6.2f} s, summaries included; {cold:.2f} s the first time")
    print(f"prometheus-client  {theirs:6.2f} s")
    print(f"Ratio {theirs / ours:.0f}; target: at least {TARGET}")
    return theirs / ours


async def gzipped_size(steps: Iterator[bytes]) -> int:
    return sum([len(chunk) async for chunk in stream(steps, gzip=True)])


def show_levels() -> None:
    engine, exposition = watched_fabric(hosts=3104), Exposition()
    print(f"\n{len(engine.fabrics[0].ports):,} simulated ports")
    print("level       series  CPU s  longest step ms  CPU s with gzip  MB sent")
    for level in LEVELS:
        scrape = (engine, MetricsSettings(detail=level), engine.now)
        series = sum(map(count_series, exposition.render(*scrape)))
        steps = step_times(exposition.render(*scrape))
        began = time.process_time()
        size = asyncio.run(gzipped_size(exposition.render(*scrape)))
        with_gzip = time.process_time() - began
        figures = f"{sum(steps):6.2f} {max(steps) * 1e3:16.0f} {with_gzip:16.2f} {size / 1e6:8.1f}"
        print(f"{level:8} {series:9,} {figures}")


def main() -> int:
    ratio = compare()
    show_levels()
    return 0 if ratio >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())

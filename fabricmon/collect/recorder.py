"""Run the collectors into a recording."""

import asyncio

from fabricmon.collect.recording import RecordingWriter
from fabricmon.collect.runner import CollectorRunner
from fabricmon.collect.settings import CollectConfig
from fabricmon.model.errors import RunError
from fabricmon.model.reading import Reading
from fabricmon.util import service


async def record_collectors(
    config: CollectConfig, writer: RecordingWriter, seconds: float | None
) -> None:
    """Stop on a signal, or after `seconds` once every collector has had its first turn."""
    stop = asyncio.Event()
    failures: list[RunError] = []

    def write(readings: list[Reading]) -> None:
        try:
            writer.write(readings)
        except RunError as error:
            failures.append(error)
            stop.set()

    async def stop_in_time() -> None:
        if seconds is not None:
            await asyncio.sleep(seconds)
            await runner.first_round.wait()
            stop.set()

    runner = CollectorRunner(config, write)
    service.handle_signals(stop=stop.set, reload=stop.set)  # here SIGHUP is a closed terminal
    tasks = [asyncio.create_task(runner.run()), asyncio.create_task(stop_in_time())]
    await stop.wait()
    await runner.close()
    await service.stop_tasks(*tasks)
    if failures:
        raise failures[0]

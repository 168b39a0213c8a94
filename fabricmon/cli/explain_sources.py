"""Where `fabricmon explain` gets its answer: a running daemon, a database, or Prometheus."""

import asyncio
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from fabricmon.cli.asking import REPORT_TIMEOUT_SECONDS, connect
from fabricmon.cli.output import print_stderr
from fabricmon.cli.time_flags import as_query
from fabricmon.collect.job_logs import JobLog, read_job_logs
from fabricmon.daemon.config import Config
from fabricmon.features.explain.answer import Explanation
from fabricmon.features.explain.logs import (
    ask_by_log,
    is_of_run,
    with_guessed_window,
    with_log,
    without_history,
)
from fabricmon.features.explain.question import Question, choose_run, find_window
from fabricmon.features.explain.verdict import explain
from fabricmon.features.jobs.settings import SlurmSettings
from fabricmon.model.collector import CollectorSettings
from fabricmon.model.errors import InputError
from fabricmon.storage.database import transact
from fabricmon.storage.errors import failing_as
from fabricmon.storage.jobs import JobRun, read_job
from fabricmon.storage.read_only import open_history
from fabricmon.util.errors import RunError
from fabricmon.util.times import shown_time

WARM_UP_SECONDS = 3600.0  # before the window, for the rules to learn what is usual
FOLLOW_UP_SECONDS = 900.0  # after it, for the alerts of faults at its end


@dataclass
class Source:
    """A daemon; or with a `config` its database; or with a `server` too, Prometheus."""

    url: str | None
    config: Config | None = None
    server: CollectorSettings | None = None

    def ask(self, question: Question) -> Explanation:
        if self.config and self.server:
            return _ask_prometheus(self.config, self.server, question)
        if self.config:
            return _ask_database(self.config, question)
        answer = connect(self.url, REPORT_TIMEOUT_SECONDS).get(
            "/api/v1/explain",
            job=question.job,
            hosts=[",".join(question.hosts)] if question.hosts else None,
            fabric=list(question.fabric),
            failed_at=shown_time(question.failed_at),
            **as_query((question.start, question.end)),
        )
        return Explanation.model_validate(answer)

    def ask_with_logs(self, question: Question, paths: list[Path]) -> Explanation:
        """Ask about the job in some logs. Unless a source was named, none needs to answer."""
        log = read_job_logs(paths)
        files = (each for path in paths for each in (path, *path.rglob("*")) if each.is_file())
        modified = max((each.stat().st_mtime for each in files), default=time.time())
        is_named = self.url or self.config or question.job or question.hosts
        try:
            answer = self._ask_by_log(question, log, modified)
        except (InputError, RunError) as error:
            if is_named:
                raise
            answer = without_history(log, f"The fabric's history was not read: {error}.")
        return with_log(answer, log)

    def _ask_by_log(self, question: Question, log: JobLog, modified: float) -> Explanation:
        if log.job_id and not (question.job or question.hosts):
            with suppress(InputError):  # the scheduler knows all hosts, but may not know the job
                answer = self.ask(ask_by_log(replace(question, job=log.job_id), log, modified))
                if is_of_run(log, answer):
                    return answer
        is_dated = log.first_time or question.job or question.start or question.end
        is_placed = question.job or question.hosts
        question = ask_by_log(question, log, modified)
        if not (question.job or question.hosts):
            return without_history(log, "The log names no host; give --hosts or --job.")
        try:
            answer = self.ask(question)
        except InputError as error:
            if is_placed or not str(error).startswith("hosts:"):
                raise
            raise InputError(f"{error}; that is from the log, so give --job or --hosts") from None
        return answer if is_dated else with_guessed_window(answer)


def _ask_database(config: Config, question: Question, runs: Sequence[JobRun] = ()) -> Explanation:
    with (
        open_history(config.data_dir, config.history) as database,
        failing_as("cannot use the database"),
    ):
        if (id := question.job) and not runs:
            runs = transact(database, lambda connection: read_job(connection, time.time(), id))
        found = list(runs or _ask_slurm(config, question))
        return transact(database, lambda connection: explain(connection, question, found, None))


def _ask_prometheus(config: Config, server: CollectorSettings, question: Question) -> Explanation:
    """Replay every sample around the window into a temporary history, and ask that."""
    from fabricmon.cli.backtest import progress_bar
    from fabricmon.daemon.backtest import run_backtest

    runs = _ask_slurm(config, question)
    start, end = find_window(question, choose_run(question, runs), time.time())
    with tempfile.TemporaryDirectory() as folder, progress_bar() as progress:
        history = config.history.model_copy(update={"url": None})
        config = config.model_copy(update={"data_dir": Path(folder), "history": history})
        window = start - WARM_UP_SECONDS, end + FOLLOW_UP_SECONDS
        run_backtest(
            server, window, config, Path(folder), raw=True, warn=print_stderr, on_readings=progress
        )
        return _ask_database(config, replace(question, start=start, end=end), runs)


def _ask_slurm(config: Config, question: Question) -> list[JobRun]:
    """Whoever runs this on a login node has Slurm at hand, also with no config."""
    if not question.job:
        return []
    from fabricmon.features.jobs.schedulers import find_job  # it imports an HTTP client

    impact = config.impact.model_copy(update={"slurm": config.impact.slurm or SlurmSettings()})
    return asyncio.run(find_job(impact, question.job))

"""Where `fabricmon explain` gets its answer: a running daemon, or the database itself."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from fabricmon.cli.client import Client
from fabricmon.cli.report_sources import TIMEOUT_SECONDS, open_history
from fabricmon.cli.time_flags import as_query
from fabricmon.collect.job_logs import JobLog, read_job_logs
from fabricmon.daemon.config import Config
from fabricmon.features.explain.answer import Explanation
from fabricmon.features.explain.logs import ask_by_log, with_log, without_history
from fabricmon.features.explain.question import Question
from fabricmon.features.explain.verdict import explain
from fabricmon.features.jobs.schedulers import find_job
from fabricmon.features.jobs.settings import SlurmSettings
from fabricmon.model.errors import InputError
from fabricmon.storage.database import transact
from fabricmon.storage.errors import failing_as
from fabricmon.storage.jobs import read_runs
from fabricmon.util.config_file import load_config
from fabricmon.util.errors import RunError
from fabricmon.util.times import shown_time


@dataclass(frozen=True)
class Source:
    url: str | None
    config: Path | None
    data_dir: Path | None

    def ask(self, question: Question) -> Explanation:
        if self.config or self.data_dir:
            config = load_config(self.config, Config, {"data_dir": self.data_dir})
            return _ask_database(config, question)
        answer = Client(self.url, TIMEOUT_SECONDS).get(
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
        modified = max((p.stat().st_mtime for p in paths if p.is_file()), default=time.time())
        is_named = self.url or self.config or self.data_dir or question.job or question.hosts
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
                return self.ask(ask_by_log(replace(question, job=log.job_id), log, modified))
        question = ask_by_log(question, log, modified)
        if not (question.job or question.hosts):
            return without_history(log, "The log names no host; give --hosts or --job.")
        return self.ask(question)


def _ask_database(config: Config, question: Question) -> Explanation:
    with open_history(config) as database, failing_as("cannot use the database"):
        runs = []
        if id := question.job:
            # Whoever runs this on a login node has Slurm at hand, with no config.
            impact = config.impact.model_copy(
                update={"slurm": config.impact.slurm or SlurmSettings()}
            )
            runs = transact(database, lambda connection: read_runs(connection, time.time(), [id]))
            runs = runs or asyncio.run(find_job(impact, id))
        return transact(database, lambda connection: explain(connection, question, runs, None))

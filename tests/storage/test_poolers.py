"""Hubs behind the real PgBouncer and Pgpool-II."""

import asyncio
import signal
import subprocess
from contextlib import contextmanager, suppress

import psycopg
import pytest

from fabricmon.fleet.hub.leadership import Leadership
from fabricmon.storage.database import open_database
from fabricmon.storage.errors import is_transient
from fabricmon.storage.settings import HistorySettings
from fabricmon.util.errors import RunError
from fabricmon.util.tasks import stop_tasks
from tests.support.daemon import Rig
from tests.support.needs import free_port, need_tool, wait_for
from tests.support.postgres import PASSWORD, USER, postgres  # noqa: F401

pytestmark = pytest.mark.slow

REFUSAL = "behind a pooler in transaction or statement mode"


class Pooler:
    """A pooler in front of a new database. Its files are in the server's folder."""

    def __init__(self, server):
        self.server, self.port = server, free_port()
        self.url = server.new_database().replace(f":{server.port}/", f":{self.port}/")
        self.folder = server.folder / f"pooler-{self.port}"
        self.folder.mkdir()
        self.folder.chmod(0o777)
        self.config = self.folder / "config"

    @contextmanager
    def running(self, program, *arguments):
        def answers():
            assert self.process.poll() is None, log.read_text()
            with suppress(psycopg.OperationalError), psycopg.connect(self.url):
                return True

        log, command = self.folder / "log", [need_tool(program), *arguments]
        with log.open("w") as file:
            self.process = subprocess.Popen(command, stderr=file, **self.server.owner)
        try:
            wait_for(answers, program)
            yield self
        finally:
            self.process.send_signal(signal.SIGQUIT)  # on SIGTERM, Pgpool-II waits for clients
            self.process.wait()


def pgbouncer(server, mode, more=""):
    pooler = Pooler(server)
    (pooler.folder / "users").write_text(f'"{USER}" "{PASSWORD}"\n')
    pooler.config.write_text(
        f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {pooler.port}\nunix_socket_dir =\n"
        f"auth_type = plain\nauth_file = {pooler.folder}/users\nadmin_users = {USER}\n"
        f"pool_mode = {mode}\n{more}\n"
    )
    return pooler.running("pgbouncer", pooler.config)


def pgpool(server):
    pooler = Pooler(server)
    settings = {
        **{"backend_clustering_mode": "raw", "num_init_children": 12},
        **{"backend_hostname0": "127.0.0.1", "backend_port0": server.port, "backend_weight0": 1},
        **{"listen_addresses": "127.0.0.1", "port": pooler.port},
        **{"pcp_listen_addresses": "127.0.0.1", "pcp_port": free_port()},
        **dict.fromkeys(("socket_dir", "pcp_socket_dir", "logdir"), pooler.folder),
        **{"pid_file_name": pooler.folder / "pid", "pool_passwd": "users"},
    }
    (pooler.folder / "users").write_text(f"{USER}:TEXT{PASSWORD}\n")
    (pooler.folder / "users").chmod(0o666)
    (pooler.folder / "pcp").touch()
    pooler.config.write_text("".join(f"{key} = '{value}'\n" for key, value in settings.items()))
    return pooler.running("pgpool", "-n", "-f", pooler.config, "-F", pooler.folder / "pcp")


@pytest.mark.parametrize(
    ("mode", "more", "idle"),
    [
        ("transaction", "", 0),
        ("transaction", "default_pool_size = 1", 0),
        ("transaction", "server_reset_query_always = 1", 3),
        ("transaction", "server_round_robin = 1", 2),
        ("transaction", "server_round_robin = 1", 4),
        ("statement", "", 0),
    ],
)
def test_a_pooler_that_shares_sessions_is_refused(postgres, tmp_path, mode, more, idle):  # noqa: F811
    with pgbouncer(postgres, mode, more) as pooler:
        others = [psycopg.connect(pooler.url) for _ in range(idle)]
        for each in others:  # each takes a server connection, which then stays in the pool
            each.execute("SELECT 1")
        for each in others:
            each.commit()
            each.close()
        with pytest.raises(RunError, match=f"history.url: it is {REFUSAL}.*use session mode"):
            open_database(tmp_path, HistorySettings(url=pooler.url))


async def logged(caplog, text):
    async with asyncio.timeout(60):
        while text not in caplog.text:
            await asyncio.sleep(0.02)


def leadership(rig):
    return Leadership(rig.core.database, rig.core.store.fence, [])


@pytest.mark.parametrize("start", [lambda server: pgbouncer(server, "session"), pgpool])
async def test_with_its_own_session_a_standby_waits_its_turn(postgres, tmp_path, caplog, start):  # noqa: F811
    caplog.set_level("INFO")
    with start(postgres) as pooler:
        history = {"url": pooler.url}
        async with Rig(tmp_path, history=history) as one, Rig(tmp_path, history=history) as other:
            active, standby = leadership(one), leadership(other)
            await active.win()
            winning = asyncio.create_task(standby.win())
            await logged(caplog, "standing by")
            await one.feed([])
            active.resign()
            await winning
            await other.feed([])
            standby.resign()


async def test_a_pooler_that_leaves_session_mode_deposes_no_hub(postgres, tmp_path, caplog):  # noqa: F811
    caplog.set_level("INFO")
    with pgbouncer(postgres, "session") as pooler:
        history = {"url": pooler.url}
        async with Rig(tmp_path, history=history) as one, Rig(tmp_path, history=history) as other:
            active, standby = leadership(one), leadership(other)
            await active.win()
            winning = asyncio.create_task(standby.win())
            await logged(caplog, "standing by")
            pooler.config.write_text(pooler.config.read_text().replace("session", "transaction"))
            pooler.process.send_signal(signal.SIGHUP)
            keeping = asyncio.create_task(active.keep())
            await logged(caplog, REFUSAL)
            assert not winning.done() and not keeping.done()
            active.resign()
            await stop_tasks(winning, keeping)
            standby.resign()


def test_a_write_that_meets_another_sessions_prepared_statements_is_kept():
    assert is_transient(psycopg.errors.DuplicatePreparedStatement())
    assert is_transient(psycopg.errors.InvalidSqlStatementName())

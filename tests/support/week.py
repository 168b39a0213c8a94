"""A real `fabricmon run` over a week of stored history, which goes on getting readings.

The fabric `pod` has gpu-001 to gpu-008 on two rails, leaf-01 to leaf-04, spine-01 and spine-02.
"""

import threading
import time

import httpx

from fabricmon.daemon import main
from fabricmon.daemon.config import Config
from fabricmon.features.demo.simulator import Pod, Simulation
from fabricmon.fleet.transport import wire
from fabricmon.util.times import rfc3339
from tests.support.daemon import DaemonProcess
from tests.support.needs import wait_for
from tests.web.rig import TOKENS, WITH_TOKENS, bearer

MINUTE, HOUR, DAY = 60, 3600, 86400
POD = Pod("pod", hosts=8, rails=2, hosts_per_leaf=4, spines=2)
LIVE_INTERVAL = 2

FLAPPED = "gpu-002", "mlx5_0/1"  # 6 and 5 days ago; it got a new module 4 days ago
CORRUPTED = "gpu-005", "mlx5_0/1"  # for ten minutes, 2 days ago
CORRUPTING = "gpu-003", "mlx5_1/1"  # since 20 minutes ago
DEAD_SWITCH = "leaf-04"  # since 6 minutes ago
CUT_OFF = "gpu-007", "mlx5_1/1"  # one of the links of that switch
UNWATCHED = 3 * DAY, 3 * DAY - 6 * HOUR  # from and to, in seconds ago
# The simulation runs one job on gpu-[001-002,005-006], and another on the rest.
JOBS = {
    "4711": ("gpu-[005-008]", 2 * DAY + 4 * MINUTE, 2 * DAY - 8 * MINUTE, "failed"),  # on CORRUPTED
    "4712": ("gpu-[003-004,007-008]", 12 * HOUR, 10 * HOUR, "completed"),
    "4713": ("gpu-[001-004]", 3 * DAY - HOUR, 3 * DAY - 2 * HOUR, "failed"),  # while UNWATCHED
}

# Seconds ago, the fault, its place and how long it lasts.
_FAULTS = (
    (6 * DAY, "link_flap", FLAPPED, 5 * MINUTE),
    (5 * DAY, "link_flap", FLAPPED, 5 * MINUTE),
    (4 * DAY, "part_swap", FLAPPED, 45),
    (2 * DAY, "link_errors", CORRUPTED, 10 * MINUTE),
    (20 * MINUTE, "link_errors", CORRUPTING, None),
    (6 * MINUTE, "switch_down", (DEAD_SWITCH,), None),
)


class Week(DaemonProcess):
    """Anyone may view, and `TOKENS` has the other roles. The story's times count back from `end`.

    Hold `lock` to inject faults into `simulation`, or to clear them.
    """

    def __init__(self, folder, **config):
        api = WITH_TOKENS | {"anonymous": "viewer"}
        super().__init__(folder, api=api, interval=LIVE_INTERVAL, **config)
        self.end = time.time()
        self.simulation = Simulation([POD], start=self.end - 7 * DAY)
        self.lock, self._ending = threading.Lock(), threading.Event()
        self._feeder = threading.Thread(target=self._feed)

    def __enter__(self):
        self._store_the_week()
        self.start()
        self._feeder.start()
        try:
            wait_for(self._is_live, "a live reading")
            self._post_jobs()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self._ending.set()
        self._feeder.join()
        self.kill()

    def _is_live(self):
        return self.request("GET", "/api/v1/agents").json()["agents"]

    def _post_jobs(self):
        jobs = [
            {"id": id, "name": "train", "tenant": "vision", "gpus": 8, "hosts": [hosts]}
            | {"started_at": rfc3339(self.end - start), "ended_at": rfc3339(self.end - end)}
            | {"outcome": outcome}
            for id, (hosts, start, end, outcome) in JOBS.items()
        ]
        headers = bearer(TOKENS["operator"])
        posted = self.request(
            "POST", "/api/v1/jobs", json={"jobs": jobs, "source": "week"}, headers=headers
        )
        assert posted.status_code == 200, posted.text

    def _store_the_week(self):
        simulation = self.simulation
        config = Config.model_validate({"data_dir": self.folder / "data", "collectors": {}})
        core = main.build(config, lambda: simulation.time)
        core.restore()
        core.active = core.ready = True

        def play(until, interval):
            while (left := self.end - until - simulation.time) > 1:
                readings = simulation.step(min(interval, left))
                if not UNWATCHED[0] > self.end - simulation.time > UNWATCHED[1]:
                    core.ingest(readings)
                    core.evaluate(simulation.time)

        for ago, name, place, duration in _FAULTS:
            # Readings are coarse where nothing happens, which keeps the week cheap.
            play(max(ago + 5 * MINUTE, DAY), HOUR)
            play(ago + 5 * MINUTE, 15 * MINUTE if ago > 10 * MINUTE else 20)
            play(ago, MINUTE if ago > 10 * MINUTE else 20)
            simulation.inject(name, "pod", *place, duration=duration)
            if duration:
                play(ago - duration, 20)
                play(ago - HOUR, 3 * MINUTE)
            assert core.store.commit(), core.store.error
        play(0, 20)
        core.history.prepare_last_commit()
        assert core.store.commit(), core.store.error
        core.database.dispose()

    def _feed(self):
        """Send the readings as an agent would that polls every device."""
        sent = 0
        with httpx.Client(headers=bearer(TOKENS["ingest"]), trust_env=False) as http:
            while not self._ending.is_set():
                with self.lock:
                    readings = self.simulation.step(time.time() - self.simulation.time)
                for reading in readings:
                    reading.interval = 20  # a busy machine may well delay the next
                records = list(enumerate((each.data for each in wire.pack(readings)), sent + 1))
                message = wire.Message(
                    fabric="pod", scope="poller", host="poller", epoch="0" * 16, after=sent,
                    attempt=0, wants_ack=False, sent_at=time.time(), backlog=0, dropped=0,
                    health={}, records=records,
                )  # fmt: skip
                try:
                    http.post(self.url + wire.INGEST_PATH, content=wire.encode(message))
                    sent += len(records)
                except httpx.TransportError:
                    pass  # a test has stopped the daemon
                self._ending.wait(LIVE_INTERVAL)

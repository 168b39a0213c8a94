import gc
import signal

from hypothesis import HealthCheck, settings

from fabricmon.util.garbage import DAEMON_OBJECTS

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """Keep the garbage collector from walking the whole suite again and again."""
    gc.freeze()
    gc.set_threshold(DAEMON_OBJECTS)

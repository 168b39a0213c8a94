"""A seeded fuzz of each parser written here. It may refuse its input by name, but never crash.

FUZZ_ROUNDS=5000 makes it a long run, and FUZZ_SEED=anything another one.
"""

import os
import random
from contextlib import suppress

import pytest
from fastapi import HTTPException

from fabricmon.features.jobs.job_maps import SchedulerError
from fabricmon.fleet.transport.wire import UnusableError
from fabricmon.model.errors import InputError
from fabricmon.util.tools import ToolError
from fabricmon_collectors.ufm.table import TableError
from tests.bad_input.devices import LAYOUTS, REPLIES
from tests.bad_input.files import FILES
from tests.bad_input.messages import MESSAGES
from tests.bad_input.mutate import any_bytes, mutate

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 60))
SEED = os.environ.get("FUZZ_SEED", "")
REFUSALS = (InputError, TableError, ToolError, SchedulerError, UnusableError, HTTPException)
PARSERS = FILES | REPLIES | MESSAGES

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.slow
@pytest.mark.parametrize("name", PARSERS)
def test_damage_is_read_or_refused(tmp_path, name):
    (sample, parse), path = PARSERS[name], tmp_path / "input"
    sample = sample if isinstance(sample, bytes) else sample.encode()
    path.write_bytes(sample)
    assert parse(path), "the sound sample must be read"
    dice = random.Random(name + SEED)
    for _ in range(ROUNDS):
        path.write_bytes(mutate(sample, dice))  # after a failure, the file holds its cause
        with suppress(*REFUSALS):
            parse(path)


@pytest.mark.slow
@pytest.mark.parametrize("read", LAYOUTS)
def test_any_content_of_a_fixed_layout_is_read(read):
    dice = random.Random(read.__name__ + SEED)
    for _ in range(ROUNDS):
        read(lambda size: any_bytes(size, dice))

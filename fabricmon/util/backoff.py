"""Exponential back-off."""

import random


def backoff(failures: int, first: float, longest: float) -> float:
    """Return how many seconds to wait after this many failures in a row.

    The wait doubles from `first` up to `longest`. A random part of up to half is taken off, so that
    clients that failed together do not retry together.
    """
    return min(first * 2.0 ** min(failures - 1, 64), longest) * random.uniform(0.5, 1)

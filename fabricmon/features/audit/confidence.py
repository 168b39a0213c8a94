"""Confidence bounds on an error rate, taking errors to be independent."""

import math
from functools import lru_cache
from statistics import NormalDist

EXACT_UP_TO = 100


def most_errors(count: int, confidence: float) -> float:
    """Return the upper bound of the mean number of errors. With none seen, at 95%, it is 3."""
    return _poisson_mean(count, 1 - confidence)


def fewest_errors(count: int, confidence: float) -> float:
    return _poisson_mean(count - 1, confidence) if count else 0.0


@lru_cache(maxsize=1024)
def _poisson_mean(count: int, chance: float) -> float:
    """Return the mean at which `count` or fewer errors have this chance."""
    if count > EXACT_UP_TO:  # Wilson and Hilferty's approximation
        shape, z = count + 1, NormalDist().inv_cdf(1 - chance)
        return shape * (1 - 1 / (9 * shape) + z / (3 * math.sqrt(shape))) ** 3
    low, high = 0.0, 2.0 * count + 30
    for _ in range(50):
        mean = (low + high) / 2
        at_most = sum(
            math.exp(n * math.log(mean) - mean - math.lgamma(n + 1)) for n in range(count + 1)
        )
        low, high = (mean, high) if at_most > chance else (low, mean)
    return high

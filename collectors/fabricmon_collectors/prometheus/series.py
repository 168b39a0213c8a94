"""A series, as the server or a saved scrape gives it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Labels = dict[str, str]


@dataclass(slots=True)
class Series:
    metric: str
    labels: Labels  # without the metric's name, and without empty ones
    times: Floats
    values: Floats

"""Put the devices of each tier in the order of their cabling, and fold them into a few groups."""

from collections.abc import Sequence

import numpy as np

from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import Array
from fabricmon.fabric.tiers import find_tiers
from fabricmon.features.console.live.devices import DeviceIndex

LARGEST_BLOCK = 2 / 3  # of a tier; a larger block would leave too little for the other groups


class Cabling:
    """A fabric's tiers, and which devices are neighbours. Devices have their numbers in `index`.

    Hosts are tier 0, and leaves tier 1. Switches that fit no tier are put above the others.
    """

    def __init__(self, fabric: Fabric, index: DeviceIndex, leaf_names: Sequence[str]) -> None:
        tiers, table = find_tiers(fabric, leaf_names), fabric.table
        self.other = len(tiers.levels) + 1
        numbers = (
            0 if device.kind == "host" else tiers.number.get(device, self.other)
            for device in index.devices
        )
        self.tier: Array = np.fromiter(numbers, np.intp)

        rows = index.rows[table.is_cable[index.rows] & (table.peer[index.rows] > index.rows)]
        ends = np.array([rows, table.peer[rows]])
        descends = np.greater(*self.tier[index.owner[ends]])
        self.links: Array = np.where(descends, ends[::-1], ends)  # port rows, the lower end first
        size = max(len(index.devices), 1)
        lower, upper = index.owner[self.links]
        self._lower, self._upper = np.divmod(np.unique(lower * size + upper), size)

        # A block is what hangs together without the tiers above: first a device alone, then the
        # hosts that share leaves with those leaves, then a pod, and so on.
        self._blocks = [np.arange(len(index.devices))]
        for top in range(1, self.other):
            self._blocks.append(self._join(self._blocks[-1], self.tier[self._upper] <= top))
        self.order: Array = np.lexsort(self._blocks)

    def _join(self, blocks: Array, pairs: Array) -> Array:
        """Join the blocks that these pairs of neighbours connect, each under its lowest number."""
        lower, upper = self._lower[pairs], self._upper[pairs]
        while (blocks[lower] != blocks[upper]).any():
            joined, lowest = blocks.copy(), np.minimum(blocks[lower], blocks[upper])
            for end in (lower, upper):
                np.minimum.at(joined, blocks[end], lowest)
            while (joined != joined[joined]).any():
                joined = joined[joined]
            blocks = joined
        return blocks

    def around(self, first: int, last: int) -> Array:
        """Return a mask of a run of one tier's devices, with all that are above and below them."""
        own = self.order[self.tier[self.order] == self.tier[first]]
        bounds = np.flatnonzero(np.isin(own, [first, last]))
        chosen = np.zeros(len(self.tier), bool)
        chosen[own[bounds[0] : bounds[-1] + 1]] = True
        shown, climbs = chosen.copy(), self.tier[self._lower] < self.tier[self._upper]
        for near, far in ((self._lower, self._upper), (self._upper, self._lower)):
            reached = chosen.copy()
            for _ in range(self.other):
                reached[far[reached[near] & climbs]] = True
            reached[far[chosen[near]]] = True  # also a neighbour in the same tier
            shown |= reached
        return shown

    def groups(self, members: Array, most: int) -> list[Array]:
        """Split devices that are in `order` into groups of like size, between the widest blocks."""
        for blocks in reversed(self._blocks):
            starts = np.flatnonzero(np.diff(blocks[members], prepend=-1))
            if np.diff(starts, append=len(members)).max() <= LARGEST_BLOCK * len(members):
                break
        cuts = starts[np.flatnonzero(np.diff(starts * most // len(members))) + 1]
        return np.split(members, cuts if len(cuts) else starts[-1:])

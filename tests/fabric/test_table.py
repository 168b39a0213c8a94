import numpy as np

from fabricmon.fabric.table import SparseTable, blank


class Numbers(SparseTable):
    def __init__(self):
        super().__init__()
        self.number = blank(-1, np.int64)

    def add(self, rows):
        slots = self.claim(np.array(rows))
        self.number[slots] = 10 * np.array(rows)

    def by_row(self, rows):
        return self.read(rows, lambda each, at: each.number[at]).tolist()


def test_tables_with_the_same_rows_share_a_map_until_one_changes():
    one, other = Numbers(), Numbers()
    for rows in ([3, 1], [4]):
        one.add(rows)
        other.add(rows)
    assert one.map is other.map
    one.claim(np.array([2]))
    one.drop(np.array([3, 5]))
    assert one.by_row(6) == [-1, 10, -1, -1, 40, -1]
    assert other.by_row(6) == [-1, 10, -1, 30, 40, -1]


def test_a_large_table_keeps_its_values_as_it_grows():
    table = Numbers()
    for rows in np.arange(1, 30_001).reshape(10, -1):
        table.add(rows)
    assert table.by_row(30_002) == [-1, *range(10, 300_001, 10), -1]

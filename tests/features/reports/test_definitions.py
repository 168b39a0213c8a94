"""A new report is one module and one line in `REPORTS`."""

import sys
from types import SimpleNamespace
from typing import ClassVar

import pytest

from fabricmon.features.reports import definitions
from fabricmon.features.reports.definition import TimeChart, cell
from fabricmon.features.reports.grouped import GroupedReport, GroupRow
from tests.features.reports.rig import Bench, rows
from tests.support.daemon import Rig


class SizeRow(GroupRow):
    ports: int


class GroupSizes(GroupedReport):
    title = "Sizes"
    row_model = SizeRow
    columns: ClassVar = {"Ports in it": cell("ports")}
    chart = TimeChart("Ports")

    @staticmethod
    def rank(row):
        return row["ports"]

    def chart_values(self, connection, buckets):
        return [len(self.members)] * len(buckets)

    def figures(self, connection, batch):
        batch.fill("ports", (len(self.groups[number]) for number in batch.groups))


@pytest.fixture
def listed(monkeypatch):
    module = SimpleNamespace(GroupSizes=GroupSizes)
    monkeypatch.setitem(sys.modules, f"{definitions.__name__}.group_sizes", module)
    monkeypatch.setitem(definitions.REPORTS, "group_sizes", "Ports in each group")


async def test_its_route_csv_and_page_section_follow_from_its_class(listed, tmp_path):
    async with Rig(tmp_path) as rig:
        await Bench().run(rig, 30)
        assert [row["ports"] for row in await rows(rig, "group_sizes", group="device")] == [2, 2]
        csv = (await rig.http.get("/api/v1/reports/group_sizes?format=csv&group=fabric")).text
        assert [line.rpartition(",")[2] for line in csv.split()] == ["ports", "4"]
        page = (await rig.http.get("/api/v1/reports/summary")).text
        assert all(text in page for text in ("<h2>Sizes</h2>", "Ports in it", "Ports, by the"))

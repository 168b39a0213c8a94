"""The live collector, against a stand-in that answers with fixed series."""

import pytest

from fabricmon.model.collector import CollectorError, Context
from fabricmon_collectors.prometheus.collector import PrometheusCollector
from fabricmon_collectors.prometheus.settings import PrometheusSettings
from tests.support.gateway import gateway

NODE = {
    "__name__": "node_infiniband_state_id",
    "instance": "gpu-1",
    "device": "mlx5_0",
    "port": "1",
}
OWN = {"__name__": "fabricmon_port_up", "fabric": "default", "device": "gpu-2", "port": "mlx5_0/1"}


def server(series, times):
    def answer(request):
        asked = request.asked.get("query") or request.asked.get("match[]", "")
        found = [each for each in series if each["__name__"] in asked]
        results = [{"metric": each, "values": [[t, "4"] for t in times]} for each in found]
        data = {"values": [each["__name__"] for each in series], "series": found}
        shown = data.get(request.path.rpartition("/")[2], {"result": results})
        return 200, {"status": "success", "data": shown}

    return gateway(answer)


def collector(url, now):
    return PrometheusCollector(PrometheusSettings(url=url), Context("hub", clock=lambda: now[0]))


async def test_it_reads_each_sample_once_even_if_it_is_stored_late_and_never_its_own():
    times, now, read = [9940, 9955, 9970, 9985], [10_001.0], []
    with server([NODE, OWN], times) as url:
        source = collector(url, now)
        for stored in ([], [10_000], [], [10_015, 10_030]):
            times += stored
            read += (await source.collect()).readings
            now[0] += 10
        await source.close()
    assert [(each.device, each.time) for each in read] == [("gpu-1", time) for time in times[1:]]


async def test_a_server_with_only_its_own_output_has_nothing_for_it():
    with server([OWN], [9990]) as url:
        source = collector(url, [10_000.0])
        with pytest.raises(CollectorError, match="no known series"):
            await source.collect()
        await source.close()


async def test_a_new_host_has_its_name_from_its_first_reading():
    uname = {"__name__": "node_uname_info", "instance": "192.0.2.7:9100", "nodename": "gpu-7"}
    series, now = [NODE], [10_001.0]
    with server(series, range(9970, 10_060, 15)) as url:
        source = collector(url, now)
        for _ in range(5):
            await source.collect()
            now[0] += 10
        series += [uname, NODE | {"instance": uname["instance"]}]
        devices = {each.device for each in (await source.collect()).readings}
        assert devices - {"gpu-1"} == {"gpu-7"}
        await source.close()

"""A backtest that reads in steps finds faults that show in no plain change of one series."""

import pytest

from tests.support.backfill import START, Samples, backtest, prometheus_with, victoria_metrics_with

pytestmark = pytest.mark.slow

SECONDS = 4 * 3600
NIC = {"device": "mlx5_0", "port": "1"}


def replicated_and_relabelled(samples, second):
    """A flap, while one replica is away and after the host's labels have changed."""
    target = {"instance": "gpu-1:9100"} if second < 2000 else {"instance": "x", "node": "gpu-1"}
    for replica, time in (("a", second), ("b", second + 17)):
        if replica == "b" or not 3000 < second < 6000:
            drops = min(max((time - 4000) // 60, 0), 4)
            values = {"state_id": 4, "link_downed_total": drops}
            values["port_data_transmitted_bytes_total"] = 2**55 + 4096 * time
            for name, value in values.items():
                labels = NIC | target | {"replica": replica}
                samples.add(f"node_infiniband_{name}", START + time, value, **labels)


def state_in_a_label(samples, second):
    labels = NIC | {"instance": "gpu-2:9879"}
    state = "DOWN" if 7000 < second < 7400 else "ACTIVE"
    samples.add("rdma_port_info", START + second, 1, state=state, **labels)
    samples.add("rdma_port_xmit_data_total", START + second, second, **labels)


def counter_that_appears(samples, second):
    labels = {"component": "switch", "local_name": "ib-1", "local_guid": "0xa1", "local_port": "3"}
    samples.add("infiniband_portxmitdata_total", START + second, 10**10 + second, **labels)
    if second > 9500:
        samples.add("infiniband_symbolerrorcounter_total", START + second, 5000, **labels)


def drops_between_polls(samples, second):
    labels = {"instance": "leaf-1", "ifName": "Ethernet1"}
    values = {"ifOperStatus": 1, "ifHCOutOctets": second}
    values["ifLastChange"] = min(max(second, 12_000), 12_180)
    for name, value in values.items():
        samples.add(name, START + second, value, **labels)


@pytest.mark.parametrize("server", [prometheus_with, victoria_metrics_with])
def test_each_is_one_alert(server, tmp_path):
    samples, read = Samples(), []
    for second in range(0, SECONDS, 60):
        for add in (
            replicated_and_relabelled,
            state_in_a_label,
            counter_that_appears,
            drops_between_polls,
        ):
            add(samples, second)
    with server(samples, tmp_path) as url:
        result = backtest(
            url,
            tmp_path / "data",
            SECONDS,
            step=1800,
            on_readings=lambda past, readings: read.extend(readings),
        )
    assert [(alert.kind, str(alert.culprit)) for alert in result.alerts] == [
        ("link_flap", "gpu-1 mlx5_0/1"),
        ("link_down", "gpu-2 mlx5_0/1"),
        ("link_errors", "ib-1 port 3"),
        ("link_flap", "leaf-1 Ethernet1"),
    ]
    assert [(row["device"], row["flaps"], row["errors"]) for row in result.worst_links] == [
        ("gpu-1", 4, {"link_downs": 4}),
        ("leaf-1", 3, {}),
        ("gpu-2", 1, {}),
        ("ib-1", 0, {"symbol_errors": 5000}),
    ]
    assert result.coverage.watched > 0.99 and not result.warnings
    assert len(read) < 0.6 * 4 * SECONDS / 60

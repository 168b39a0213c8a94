"""A NIC that hangs or leaves the PCI bus is missing from its host's readings."""

from tests.support.watch import START, Watch, port, reading


def losing(until, gone=range(100, 10**6), hosts=("h",), watch=None, **fields):
    watch = watch or Watch()
    for time in range(0, until, 10):
        ports = [port(f"mlx5_{n}/1") for n in range(3)]
        ports += [] if time in gone else [port("mlx5_3/1", **fields)]
        watch.feed(*(reading(time, *ports, device=host) for host in hosts))
    return watch


def test_it_is_told_early_and_warns_after_ten_minutes():
    [early] = losing(300).alerts
    assert (early.kind, early.severity, early.culprit.port) == (
        "monitoring_gap", "info", "mlx5_3/1",
    )  # fmt: skip
    alert = losing(900, gone=range(100, 800)).alert
    assert (alert.severity, alert.resolved_at - START) == ("warning", 800)


def test_the_same_on_many_hosts_is_one_alert():
    assert losing(800, hosts=("h1", "h2", "h3")).alert.hosts == ["h1", "h2", "h3"]


def test_virtual_excluded_and_dark_ports_may_go():
    assert not losing(300, info={"role": "virtual"}).alerts
    assert not losing(300, state="down").alerts
    assert not losing(300, watch=Watch(rails={"exclude": ["mlx5_3"]})).alerts


def test_it_is_only_a_lost_link_where_the_switch_sees_that():
    watch = Watch()
    for time in range(0, 900, 10):
        nics = [port(f"mlx5_{n}/1", peer=(f"leaf{n}", "1")) for n in range(4 if time < 100 else 3)]
        end = port("1", "up" if time < 100 else "down")
        watch.feed(reading(time, *nics), reading(time, end, port("2"), device="leaf3"))
    assert [alert.kind for alert in watch.alerts] == ["link_down"]

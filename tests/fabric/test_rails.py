"""Rails, inferred from the cabling."""

import pytest

from fabricmon.features.demo.simulator import Visibility
from tests.support.watch import Simulated, Watch, port, reading


def leaves_of_each_rail(watch):
    rails = watch.fabric.rails
    ports = (watch.fabric.ports.at(rows) for rows in rails.grid.T)
    return [{nic.peer.device.name for nic in nics} for nics in ports]


@pytest.mark.slow
@pytest.mark.parametrize("names", ["sequential", "gapped", "pci", "mixed"])
@pytest.mark.parametrize(
    "view", [Visibility(), Visibility(rich=False), Visibility("switches")], ids=range(3)
)
def test_each_rail_has_its_own_leaves_whatever_the_adapters_are_called(names, view):
    watch = Simulated(view=view, rails=8, hosts=18, hosts_per_leaf=9, nic_names=names)
    assert watch.fabric.rails.optimised
    assert [len(leaves) for leaves in leaves_of_each_rail(watch)] == [2] * 8
    assert not watch.run(150).pages


@pytest.mark.slow
def test_a_devices_index_is_not_its_rail():
    watch = Simulated(rails=8, nic_names="gapped")
    assert watch.fabric.rails.of(watch.port("gpu-001", "mlx5_6/1")) == "4"


def test_storage_nics_are_on_no_rail():
    assert Simulated(storage=True).fabric.rails.grid.shape == (8, 4)


def test_a_fabric_that_is_not_rail_optimised_is_recognised():
    watch = Simulated(rail_optimised=False, hosts_per_leaf=2).run(200)
    assert watch.fabric.rails.optimised is False
    assert not watch.pages


def test_the_config_overrides_the_inference():
    rails = {"ports": {"mlx5_0": "red", "gpu-*:mlx5_3": "blue"}}
    watch = Simulated(config={"rails": rails})
    assert watch.fabric.rails.names == ["blue", "red"]
    assert Simulated(config={"rails": {"exclude": ["mlx5_3"]}}).fabric.rails.grid.shape == (8, 3)


def cabled(time, wiring):
    """`wiring` gives, for each host, the leaf of each of its adapters."""
    return [
        reading(time, *(port(nic, peer=(leaf, f"{host}{nic}")) for nic, leaf in nics.items()),
                device=host)
        for host, nics in wiring.items()
    ]  # fmt: skip


def pages_for(wiring):
    watch = Watch()
    for time in range(0, 200, 10):
        watch.feed(*cabled(time, wiring))
    return watch.pages


def pod(hosts=6):
    return {f"h{n}": {f"mlx5_{r}/1": f"leaf{r}" for r in range(4)} for n in range(hosts)}


def test_other_machines_on_the_leaves_are_no_fault():
    others = {f"hstore{n}": {"mlx5_0/1": "leaf2", "mlx5_1/1": "leaf3"} for n in range(3)}
    assert not pages_for(pod() | others | {"hlogin": {"mlx5_0/1": "leaf1"}})


def test_a_host_whose_adapters_are_numbered_in_another_order_is_no_fault():
    assert not pages_for(pod() | {"hx": {f"mlx5_{r}/1": f"leaf{3 - r}" for r in range(4)}})


def test_leaves_that_carry_two_rails_by_design_are_no_fault():
    assert not pages_for({f"h{n}": {f"n{r}": f"leaf{r // 2}" for r in range(4)} for n in range(6)})


def test_a_pair_crossed_between_two_hosts_is_one_alert():
    wiring = pod()
    wiring["h1"]["mlx5_0/1"], wiring["h4"]["mlx5_2/1"] = "leaf2", "leaf0"
    [alert] = pages_for(wiring)
    assert alert.summary == "The cables of h1 mlx5_0/1 and h4 mlx5_2/1 are crossed"


def test_a_nic_on_another_rails_leaf_is_told_where_it_belongs():
    wiring = pod()
    wiring["h1"]["mlx5_0/1"] = "leaf2"
    [alert] = pages_for(wiring)
    assert alert.kind == "miscabled"
    assert alert.action.endswith("to leaf0.")

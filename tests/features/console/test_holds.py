import pytest

from fabricmon.features.demo.simulator import Pod, Simulation
from tests.support.daemon import Rig

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("fault", "after", "says"),
    [
        ("pause_storm", 90, "The alert ends when it has stayed away for at least 2 min"),
        ("link_flap", 300, "A link stays critical for 20 min after a burst of drops"),
    ],
)
async def test_an_alert_says_why_it_outlasts_its_fault(tmp_path, fault, after, says):
    overrides = [{"match": {"device": "gpu-003"}, "rules": {"link_flap": {"critical_hold": "20m"}}}]
    async with Rig(tmp_path, overrides=overrides) as rig:
        simulation = Simulation([Pod("pod", hosts=8, rails=2)])
        await rig.play(simulation, 60)
        injected = simulation.inject(fault, "pod", "gpu-003", "mlx5_1/1")
        await rig.play(simulation, 300)
        [during] = await rig.alerts()
        simulation.clear(injected)
        await rig.play(simulation, after)
        [later] = await rig.alerts(state="firing")
    assert "still_firing_because" not in during
    assert says in later["still_firing_because"]

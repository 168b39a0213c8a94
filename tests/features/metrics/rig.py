"""Readings by hand, and a scrape of what they led to."""

from fabricmon.model.reading import PortReading, Reading
from tests.support.daemon import START
from tests.support.prometheus import Scrape

NIC = {"fabric": "default", "device": "gpu-1", "port": "mlx5_0/1"}


def port(name="mlx5_0/1", state="up", **fields):
    return PortReading(name=name, state=state, **{"speed_bps": 400e9, "width": 4} | fields)


def reading(seconds, *ports, device="gpu-1", kind="host", **fields):
    fields = {"source": "test", "interval": 10, "boot_id": "b"} | fields
    return Reading(v=1, time=START + seconds, device=device, kind=kind, ports=list(ports), **fields)


async def scrape(rig):
    response = await rig.http.get("/metrics")
    assert response.status_code == 200, response.text
    scraped = Scrape(response.text)
    series = [(each.name, *sorted(each.labels.items())) for each in scraped.samples]
    assert len(series) == len(set(series)), "a series appears twice"
    return scraped

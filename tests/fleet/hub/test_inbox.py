from fabricmon.collect.packed_values import PackedReading
from fabricmon.fabric.count.batch import BATCH_PORTS
from fabricmon.fleet.hub.inbox import Inbox
from fabricmon.model.reading import PortReading, Reading

PORTS = [PortReading(name=str(number)) for number in range(7)]
HOSTS = BATCH_PORTS // 8


def hosts_in_first_batch(kind, readings_of_a_host):
    batches = []
    inbox = Inbox(batches.append)
    for host in range(HOSTS):
        one = kind(v=1, time=0, source="rdma", device=str(host), kind="host", ports=PORTS)
        inbox.submit([one] * readings_of_a_host)
    return len({each.device for each in batches[0]})


def test_backlogs_wait_until_they_fill_a_batch_with_different_ports():
    assert hosts_in_first_batch(PackedReading, 1) == hosts_in_first_batch(PackedReading, 4) == HOSTS


def test_the_memory_that_waiting_readings_take_is_bounded():
    assert hosts_in_first_batch(PackedReading, 16) == HOSTS // 4
    assert hosts_in_first_batch(Reading, 4) == HOSTS // 8

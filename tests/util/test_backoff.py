from fabricmon.util.backoff import backoff


def test_the_wait_doubles_up_to_its_limit():
    for failures, nominal in enumerate([1, 2, 4, 8, 16, 32, 60, 60], 1):
        assert nominal / 2 <= backoff(failures, 1, 60) <= nominal
    assert 30 <= backoff(10**6, 1, 60) <= 60


def test_clients_that_failed_together_retry_apart():
    assert len({backoff(1, 1, 1) for _ in range(5)}) == 5

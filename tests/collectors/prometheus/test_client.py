"""The client is kind to its server, and says in one line why it cannot use one."""

from contextlib import closing

import pytest
from pydantic import ValidationError

from fabricmon.model.collector import CollectorError
from fabricmon.util.tls import server_context
from fabricmon_collectors.prometheus.client import Client, IncompleteError, TooLargeError
from fabricmon_collectors.prometheus.settings import PrometheusSettings
from tests.support.gateway import gateway
from tests.support.needs import free_port
from tests.support.tls import Authority

FOUND = 200, {"status": "success", "data": {"result": [{"metric": {"__name__": "up"}}]}}


class Clock:
    def __init__(self):
        self.now, self.sleeps = 0.0, []

    def sleep(self, seconds):
        self.now += seconds
        self.sleeps.append(seconds)


def ask(url, times=1, clock=None, **settings):
    clock = clock or Clock()
    client = Client(PrometheusSettings(url=url, **settings), True, clock.sleep, lambda: clock.now)
    with closing(client):
        return [[each.metric for each in client.query("up", 1)] for _ in range(times)][-1]


def replying(*replies):
    return gateway(lambda request, rest=iter(replies): next(rest, replies[-1]))  # noqa: B008


@pytest.mark.parametrize(
    ("settings", "header", "value"),
    [
        ({"token": "t0ken"}, "Authorization", "Bearer t0ken"),
        ({"username": "a", "password": "b"}, "Authorization", "Basic YTpi"),
        ({"headers": {"X-Scope-OrgID": "team"}}, "X-Scope-OrgID", "team"),
    ],
)
def test_it_logs_in(settings, header, value):
    with gateway(
        lambda request: FOUND if request.headers.get(header) == value else (401, "")
    ) as url:
        assert ask(url, **settings) == ["up"]
        with pytest.raises(CollectorError, match=r"refused the login \(HTTP 401\)"):
            ask(url)


def test_it_trusts_only_the_authority_that_it_is_given(tmp_path):
    authority = Authority(tmp_path)
    own = authority.server("127.0.0.1")
    with gateway(lambda request: FOUND, tls=server_context(own.cert, own.key)) as url:
        assert ask(url, ca_file=authority.cert) == ["up"]
        with pytest.raises(CollectorError, match="certificate is not trusted"):
            ask(url)


def test_a_server_that_was_never_reached_fails_at_once():
    clock = Clock()
    with pytest.raises(CollectorError, match="cannot be reached") as error:
        ask(f"http://me:secret@127.0.0.1:{free_port()}", clock=clock)
    assert not clock.sleeps and "secret" not in str(error.value)


@pytest.mark.parametrize("reply", [(200, "<html>Grafana</html>"), (404, ""), (302, "")])
def test_another_kind_of_server_is_named_as_such(reply):
    with replying(reply) as url, pytest.raises(CollectorError, match="has no Prometheus API"):
        ask(url)


def test_it_waits_for_a_busy_server_and_then_gives_up():
    clock = Clock()
    with replying((429, "", ("Retry-After", "7")), (502, ""), FOUND) as url:
        assert ask(url, clock=clock) == ["up"]
    assert clock.sleeps[0] == 7 and 1 <= clock.sleeps[1] <= 2
    with replying((429, "")) as url, pytest.raises(CollectorError, match="too busy"):
        ask(url)


def test_the_server_is_busy_for_only_its_share_of_the_time():
    clock = Clock()

    def slowly(request):
        clock.now += 10
        return FOUND

    with gateway(slowly) as url:
        ask(url, times=20, clock=clock, load=0.25)
    assert 200 / clock.now == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        ((200, FOUND[1] | {"warnings": ["no store for t0ken"]}), IncompleteError),
        ((200, FOUND[1] | {"isPartial": True}), IncompleteError),
        ((200, '{"status": "success", "data": ["u'), IncompleteError),
        ((422, {"status": "error", "error": "too many samples"}), TooLargeError),
        ((400, {"status": "error", "error": "the query exceeds a limit"}), TooLargeError),
        ((503, {"status": "error", "error": "query timed out"}), TooLargeError),
    ],
)
def test_an_answer_that_is_not_whole_is_not_used(reply, error):
    with replying(FOUND, reply) as url, pytest.raises(CollectorError) as raised:
        ask(url, times=2, token="t0ken")
    assert type(raised.value) is error and "t0ken" not in str(raised.value)


@pytest.mark.parametrize(
    ("given", "url"),
    [
        ("prom:9090", "http://prom:9090"),
        ("https://a:b@mimir/prometheus/api/v1/", "https://mimir/prometheus"),
        ("http://prom:9090/graph?g0.expr=up", "http://prom:9090"),
    ],
)
def test_a_url_is_taken_as_people_write_it(given, url):
    assert PrometheusSettings(url=given).url == url


def test_a_selector_is_only_matchers():
    selector = PrometheusSettings(url="a", selector='{ cluster=a, job =~ "x|y" }').selector
    assert selector == 'cluster="a",job=~"x|y"'
    with pytest.raises(ValidationError, match="expected label matchers"):
        PrometheusSettings(url="a", selector='a="b"} or up{c="d"')

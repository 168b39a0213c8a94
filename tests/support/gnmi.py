"""A gNMI server on loopback, over real gRPC, that plays the notifications it is given."""

import base64
import json
import queue
from concurrent.futures import ThreadPoolExecutor

import grpc
from pygnmi.spec.v080 import gnmi_pb2, gnmi_pb2_grpc

from fabricmon_collectors.gnmi.paths import parse_path

SYNC = gnmi_pb2.SubscribeResponse(sync_response=True)


def path(text, target=""):
    elements = parse_path(text) if text.strip("/") else []
    return gnmi_pb2.Path(
        target=target, elem=[gnmi_pb2.PathElem(name=name, key=keys) for name, keys in elements]
    )


def typed(value):
    match value:
        case gnmi_pb2.TypedValue():
            return value
        case bool():
            return gnmi_pb2.TypedValue(bool_val=value)
        case int():
            return gnmi_pb2.TypedValue(**{"uint_val" if value >= 0 else "int_val": value})
        case float():
            return gnmi_pb2.TypedValue(double_val=value)
        case str():
            return gnmi_pb2.TypedValue(string_val=value)
        case bytes():
            return gnmi_pb2.TypedValue(bytes_val=value)
    return gnmi_pb2.TypedValue(json_ietf_val=json.dumps(value).encode())


def notification(prefix, updates=None, *, deletes=(), stamp=0, target=""):
    """`updates` maps paths under `prefix` to values; a dict or list goes as JSON."""
    return gnmi_pb2.Notification(
        timestamp=round(stamp * 1e9),
        prefix=path(prefix, target),
        update=[gnmi_pb2.Update(path=path(p), val=typed(v)) for p, v in (updates or {}).items()],
        delete=[path(p) for p in deletes],
    )


def _names(*paths):
    return [element.name.rpartition(":")[2] for one in paths for element in one.elem]


class FakeSwitch(gnmi_pb2_grpc.gNMIServicer):
    """Each subscription gets the part of `state` under its path, a sync, then what is `send`.

    `refuse` lists paths to reject. `routes` maps a subscribed path to the path that its
    answers carry, where they differ. With `models=None` it has no Capabilities call. With
    `basic_auth` it reads the login only from that header.
    """

    def __init__(
        self,
        state=(),
        *,
        models=("openconfig-interfaces",),
        encodings=("JSON", "JSON_IETF", "PROTO"),
        identity=None,
        client_ca=None,
        login=None,
        refuse=(),
        routes=None,
        syncs=True,
        max_calls=64,
        basic_auth=False,
        port=0,
    ):
        self.state = list(state)
        self.refuse = set(refuse)
        self.requests = []
        self.logins = 0
        self._models, self._encodings, self._login = models, encodings, login
        self._routes, self._syncs = routes or {}, syncs
        self._max_calls, self._basic_auth = max_calls, basic_auth
        self._streams = {}
        self._server = grpc.server(ThreadPoolExecutor(64))
        gnmi_pb2_grpc.add_gNMIServicer_to_server(self, self._server)
        if identity:
            pair = identity.key.read_bytes(), identity.cert.read_bytes()
            roots = client_ca and client_ca.read_bytes()
            credentials = grpc.ssl_server_credentials([pair], roots, bool(roots))
            self.port = self._server.add_secure_port(f"127.0.0.1:{port}", credentials)
        else:
            self.port = self._server.add_insecure_port(f"127.0.0.1:{port}")
        self.address = f"127.0.0.1:{self.port}"
        self._server.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._server.stop(None).wait(10)

    @property
    def subscribers(self):
        return len(self._streams)

    def send(self, *notifications):
        for outbox, wanted in list(self._streams.items()):
            for response in self._answers(notifications, wanted):
                outbox.put(response)

    def Capabilities(self, request, context):
        self.logins += 1
        self._admit(context)
        if self._models is None:
            context.abort(grpc.StatusCode.UNIMPLEMENTED, "no capabilities")
        return gnmi_pb2.CapabilityResponse(
            supported_models=[gnmi_pb2.ModelData(name=name) for name in self._models],
            supported_encodings=self._encodings,
        )

    def Subscribe(self, requests, context):
        self._admit(context)
        wanted = next(requests).subscribe
        self.requests.append(wanted)
        if self.subscribers >= self._max_calls:
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "too many calls")
        if self.refuse.intersection(self._paths(wanted)):
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "unknown path")
        outbox = queue.SimpleQueue()
        if not context.add_callback(lambda: outbox.put(None)):
            return
        self._streams[outbox] = wanted
        try:
            yield from self._answers(self.state, wanted)
            if self._syncs:
                yield SYNC
            yield from iter(outbox.get, None)
        finally:
            del self._streams[outbox]

    def _admit(self, context):
        given = dict(context.invocation_metadata())
        login = given.get("username"), given.get("password")
        header = given.get("authorization", "")
        if self._basic_auth:
            login = tuple(base64.b64decode(header.removeprefix("Basic ")).decode().split(":", 1))
        if self._login and login != self._login:
            context.abort(grpc.StatusCode.UNAUTHENTICATED, f"bad login {login} {header}")

    def _paths(self, wanted):
        return ["/" + "/".join(_names(one.path)) for one in wanted.subscription]

    def _answers(self, notifications, wanted):
        for asked in self._paths(wanted):
            yield from self._answers_for(asked, notifications, wanted)

    def _answers_for(self, asked, notifications, wanted):
        names = _names(path(self._routes.get(asked, asked)))
        for whole in notifications:
            if whole.prefix.target != wanted.prefix.target:
                continue
            part = gnmi_pb2.Notification(timestamp=whole.timestamp, prefix=whole.prefix)
            for update in whole.update:
                sent = _names(whole.prefix, update.path)
                # SONiC answers with exactly the path that was asked for.
                if (sent if wanted.prefix.target else sent[: len(names)]) == names:
                    part.update.append(update)
            for deleted in whole.delete:
                if all(a == b for a, b in zip(_names(whole.prefix, deleted), names, strict=False)):
                    part.delete.append(deleted)
            if part.update or part.delete:
                yield gnmi_pb2.SubscribeResponse(update=part)

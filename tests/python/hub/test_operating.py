"""`Hub.from_env`, `metrics`, and the types of options and statistics."""

import inspect
import typing

import fanhub
import pytest
from prometheus_client.parser import text_string_to_metric_families
from support import run_script, take
from support.client import get


def samples(text):
    families = text_string_to_metric_families(text)
    return {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}


def test_from_env_reads_what_the_command_line_does(redis, monkeypatch, cleanup):
    variables = {
        "REDIS": redis.url,
        "STREAM": "one two",
        "TOPIC_FIELD": "site, unit no",
        "TYPE": "Value=float",
        "MISSING": "-999",
        "RETAIN": "true",
        "ORIGIN": "https://app.example",
        "PORT": "tcp://10.0.0.1:80",
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"FANHUB_{name}", value)
    redis.add({"site": "a", "unit no": 1, "Value": "1.5", "Other": "-999"}, "two")
    hub = fanhub.Hub.from_env()
    assert "not started" in repr(hub)
    [event] = take(cleanup.enter_context(hub).subscribe("a/1", snapshot=True), 1)
    assert (event["Value"], event["Other"]) == (1.5, None)
    assert get(hub.listen(port=0).port, "/healthz", {"Origin": "https://app.example"})[0] == 200
    monkeypatch.setenv("FANHUB_LINGER", "soon")
    assert "'three'" in repr(fanhub.Hub.from_env(stream="three", linger=0))


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"FANHUB_LINGER": "soon"}, "FANHUB_LINGER is not valid: 'soon'"),
        ({"FANHUB_TYPE": "Value"}, "FANHUB_TYPE is not valid: write FIELD=int"),
        ({"FANHUB_STREAM": "a", "FANHUB_STREAM_PREFIX": "b"}, "STREAM or FANHUB_STREAM_PREFIX"),
    ],
)
def test_a_wrong_variable_is_named(monkeypatch, variables, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(fanhub.InvalidValueError, match=message):
        fanhub.Hub.from_env()


def test_importing_fanhub_loads_no_library():
    source = "import sys, fanhub; print(*sys.modules)"
    assert not {"click", "pydantic", "starlette", "pyarrow"} & set(run_script(source).split())


def test_metrics_have_the_figures_of_workers_and_pipes(hub, redis, cleanup, client):
    odd = 'a"b\\c\nd'
    workers = [hub.consume(len, group=odd) for _ in range(2)]
    hub.pipe(cleanup.enter_context(fanhub.DeferredQueue(len)), "topic", group="db")
    hub.subscribe(7, lambda event: 1 / 0)
    port = hub.listen(port=0).port
    client(port, "/ws")
    redis.write(5)
    hub.drain()
    for text in (hub.metrics(), get(port, "/metrics")[1]):
        found = samples(text)
        assert found["fanhub_group_acknowledged_total", odd, "consume"] == 5
        assert found["fanhub_group_acknowledged_total", "db", "pipe"] == 5
        assert found["fanhub_group_active_streams", "db", "pipe"] == 1
        assert found["fanhub_group_stuck", "db", "pipe"] == 0
        assert (found["fanhub_handler_errors_total",], found["fanhub_connections",]) == (5, 1)
    for worker in workers:
        worker.close()
    assert "consume" not in hub.metrics()


def test_statistics_are_as_their_types_say(connect, cleanup, tmp_path):
    hub = connect(archive=tmp_path)
    queue = cleanup.enter_context(fanhub.DeferredQueue(len))
    for owner, kind in [
        (hub, fanhub.HubStats),
        (queue, fanhub.QueueStats),
        (hub.consume(len, group="c"), fanhub.WorkerStats),
        (hub.pipe(queue, group="p"), fanhub.WorkerStats),
        (hub.archiver(), fanhub.ArchiverStats),
    ]:
        stats, types = owner.stats(), typing.get_type_hints(kind)
        assert stats.keys() == types.keys()
        assert all(isinstance(stats[name], types[name]) for name in types)


@pytest.mark.parametrize(
    ("call", "kind", "others"),
    [
        (fanhub.Hub, fanhub.HubOptions, {"url"}),
        (fanhub.Hub.consume, fanhub.ConsumeOptions, {"self", "handler", "batch", "model"}),
    ],
)
def test_options_are_as_their_types_say(call, kind, others):
    parameters = inspect.signature(call).parameters
    given = {name: each.annotation for name, each in parameters.items() if name not in others}
    assert given == typing.get_type_hints(kind)

"""A user's program, for mypy and pyright. It is never run. Each line that is marked to be ignored
is a mistake, and both fail if they no longer find it."""

import dataclasses
import datetime
from typing import Unpack, assert_type

import fanhub
import pyarrow
import pydantic
from fanhub import Event, Subscription
from fastapi import FastAPI, Request, Response, WebSocket


class Reading(pydantic.BaseModel):
    value: float


@dataclasses.dataclass
class Place:
    lat: float


def on_event(event: Event) -> None: ...
def on_events(events: list[Event]) -> None: ...
def on_table(table: pyarrow.Table) -> None: ...
async def on_reading(reading: Reading) -> None: ...
def on_places(places: list[Place]) -> None: ...


def connecting(url: str, **options: Unpack[fanhub.HubOptions]) -> None:
    assert_type(fanhub.connect(url, **options), fanhub.Hub)
    assert_type(fanhub.Hub.from_env(topic_field=None, types={"Value": float}), fanhub.Hub)
    fanhub.connect(url, topic_feild="id")  # type: ignore[call-arg]
    fanhub.connect(url, payload_format="xml")  # type: ignore[arg-type]
    fanhub.Hub.from_env(maxlen="100")  # type: ignore[arg-type]


def subscribing(hub: fanhub.Hub, topics: fanhub.Topics, since: fanhub.Since) -> None:
    assert_type(hub.subscribe(topics, since=since), Subscription[Event])
    assert_type(hub.subscribe(7, on_event), Subscription[Event])
    assert_type(hub.subscribe(7, on_events, batch=100).get(), list[Event])
    assert_type(hub.subscribe(7, batch="table").get(), pyarrow.Table)
    assert_type(hub.subscribe(7, on_reading, model=Reading).get(), Reading)
    assert_type(next(hub.subscribe(7, model=Place, batch=True)), list[Place])
    hub.subscribe(7, on_events)  # type: ignore[arg-type]
    hub.subscribe(7, on_event, model=Reading)  # type: ignore[arg-type]
    hub.subscribe(7, sinse="1h")  # type: ignore[call-overload]
    hub.subscribe(7.5)  # type: ignore[call-overload]


async def iterating(hub: fanhub.Hub) -> None:
    async for reading in await hub.subscribe_async(7, model=Reading):
        assert_type(reading, Reading)
    await hub.consume_async(on_reading, group="g", model=Reading)
    await hub.drain_async()


def handling(hub: fanhub.Hub) -> None:
    @hub.on(fanhub.Match("tele/+/SENSOR"), model=Reading, throttle=0.1)
    def doubled(reading: Reading) -> float:
        return 2 * reading.value

    assert_type(doubled(Reading(value=1)), float)

    @hub.on(7)
    def keeps_its_signature(event: Event, dry: bool = False) -> None: ...

    keeps_its_signature(event=Event(7, {}), dry=True)
    assert_type(hub.subscribe(7, model=Reading | Place).get(), Reading | Place)
    hub.on(fanhub.ALL, batch="table")(on_table)
    hub.on(7)(on_reading)  # type: ignore[type-var]
    hub.on(7, batch=True)(on_event)  # type: ignore[type-var]
    assert_type(hub.consume(on_places, group="g", model=Place, batch=True).stats()["dead"], int)
    hub.consume(on_places, group="g")  # type: ignore[arg-type]
    hub.consume(on_event)  # type: ignore[call-overload]


def publishing(hub: fanhub.Hub) -> None:
    event = Event(7, {"Value": 1})
    assert_type(event.time, datetime.datetime | None)
    assert_type(event.number("Value", None), float | None)
    assert_type(hub.publish_many([{"a": 1}, event, Reading(value=1), Place(1)]), list[str])
    hub.publish(7, [1, 2])  # type: ignore[arg-type]


def asking(hub: fanhub.Hub, where: fanhub.Where) -> None:
    assert_type(hub.history(where=where), pyarrow.Table)
    assert_type(hub.series().num_rows, int)
    assert_type(hub.stats()["error"], str | None)
    assert_type(hub.metrics(), str)
    print(hub.stats()["gap"])  # type: ignore[typeddict-item]


def queueing(hub: fanhub.Hub) -> None:
    def save_sums(batch: dict[str, float]) -> None: ...
    def save_events(batch: dict[tuple[int, str], Event]) -> None: ...

    sums = fanhub.DeferredQueue(save_sums)
    sums.increment("a")
    sums.put(7, 1.5)  # type: ignore[arg-type]
    assert_type(sums.stats()["count"], int)
    hub.pipe(fanhub.DeferredQueue(save_events), group="db")
    hub.pipe(sums, group="db")  # type: ignore[arg-type]


def serving(hub: fanhub.Hub) -> None:
    async def authorize(request: fanhub.Request) -> fanhub.Decision:
        return fanhub.Grant(request.scope["session"]["devices"], expires=60)

    def events(request: Request) -> Response:
        return hub.sse(request, 7, latest=True)

    async def socket(websocket: WebSocket) -> None:
        await hub.serve(websocket, 7)

    app = FastAPI(lifespan=hub.lifespan)
    app.mount("/live", hub.asgi(authorize=authorize))
    app.get("/events")(events)
    app.websocket("/socket")(socket)
    hub.asgi(public=True, tls="server.pem")  # type: ignore[call-arg]

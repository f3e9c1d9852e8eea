"""Live JSON through three tiers: what each way in and each way out costs, all tiers together."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from . import endpoints
from .bench import Bench, rounded, times
from .endpoints import Input, Target
from .process import wait_for
from .report import grid
from .site import Site

SENSORS = 200
TABLE = """CREATE TABLE trips (id BIGINT, ts TIMESTAMP, sensor VARCHAR, celsius DOUBLE, battery INT)
WITH (event_time = 'ts');"""
MEANS = """INSERT INTO means SELECT window_start, sensor, avg(celsius) AS celsius
FROM TUMBLE(trips, ts, INTERVAL 1 MINUTE) GROUP BY ALL;"""
COPY = """CREATE TABLE paid (id BIGINT, ts TIMESTAMP, sensor VARCHAR, celsius DOUBLE) WITH ({});
INSERT INTO paid SELECT id, ts, sensor, celsius FROM trips;"""


@dataclass(frozen=True)
class Load:
    rows: int
    in_a_message: int
    # Messages a second. With none, they go as fast as they are taken.
    rate: int | None = None


SINGLY, BULK = Load(16_000, 1, 2_000), Load(200_000, 1_000)


def message(first: int, count: int) -> bytes:
    """Rows of this moment."""
    stamp = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S.%f")[:-3]
    rows = (
        {
            "id": n,
            "ts": stamp,
            "sensor": f"room-{n % SENSORS}",
            "celsius": n % 317 / 10,
            "battery": 97,
        }
        for n in range(first, first + count)
    )
    return "\n".join(map(json.dumps, rows)).encode()


def cost(
    bench: Bench,
    load: Load,
    open_input: Callable[[Site], Input],
    open_target: Callable[[Site], Target] | None = None,
) -> tuple[float, float | None]:
    """CPU seconds for a row: Fogline's, and those of the input's broker if it has one."""
    with Site(bench) as site:
        source, target = open_input(site), open_target(site) if open_target else None
        site.cloud(TABLE + (COPY.format(target.options) if target else MEANS))
        site.fog(0)
        site.edge(0, source.url)
        site.wait_for_status("edges", "edge-0")
        send = source.open()

        def wait_until_taken(rows: int) -> None:
            def count() -> int:
                return (
                    target.count() if target else int(site.call("status")["fogs"][0]["input_rows"])
                )

            wait_for("all rows arrive", lambda: site.check() and count() >= rows, pause=0.1)

        def seconds() -> tuple[float, float]:
            ours = sum(node.cpu_seconds() for node in site.nodes.values())
            return ours, source.broker.cpu_seconds() if source.broker else 0

        send(message(0, 1))
        wait_until_taken(1)
        messages = bench.scaled(load.rows // load.in_a_message)
        before, start = seconds(), time.perf_counter()
        for index in range(messages):
            if load.rate:
                time.sleep(max(0, start + index / load.rate - time.perf_counter()))
            send(message(1 + index * load.in_a_message, load.in_a_message))
        rows = messages * load.in_a_message
        wait_until_taken(1 + rows)
        ours, theirs = (
            (after - then) / rows for after, then in zip(seconds(), before, strict=True)
        )
        return ours, theirs if source.broker else None


def line(name: str, measure: Callable[[Load], tuple[float, float | None]]) -> list[str]:
    cells, beside = [name], []
    for load in (SINGLY, BULK):
        ours, broker = measure(load)
        cells.append(rounded(1 / ours))
        beside += [times(broker / ours)] if broker else []
    return [*cells, " and ".join(beside)]


def table(bench: Bench) -> str:
    def reading(
        open_input: Callable[[Site], Input],
    ) -> Callable[[Load], tuple[float, float | None]]:
        return lambda load: cost(bench, load, open_input)

    def writing(target: Callable[[Site], Target]) -> Callable[[Load], tuple[float, float | None]]:
        return lambda load: cost(bench, load, endpoints.zeromq_input, target)

    lines = [line(f"In: {name}", reading(own)) for name, own in endpoints.INPUTS.items()]
    lines += [line(f"Out: {name}", writing(own)) for name, own in endpoints.TARGETS.items()]
    headings = ["Way", "One row a message", "In bulk", "Mosquitto's CPU over ours"]
    return grid(headings, lines)

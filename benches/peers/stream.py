"""Trips at 1,000 a second, timed from a client's PUSH socket to its SUB socket."""

import itertools
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import zmq

from . import trips
from .bench import Bench
from .process import endpoint, free_port, wait_for
from .site import Site

RATE = 1000

# The filter keeps what the client expects back. The aggregate gives a move some state to hand over.
JOB = f"""
CREATE TABLE trips (id INT, {trips.DECLARED})
WITH (event_time = 'dropoff_time', max_delay = '1 minute');
{trips.REVENUE}
CREATE TABLE paid (id INT, total DOUBLE) WITH (connector = 'zeromq_pub', url = '{{sink}}');
INSERT INTO paid SELECT id, total FROM trips WHERE fare > 0;
"""


def messages(bench: Bench) -> Iterator[tuple[int, bytes, bool]]:
    """Each trip's id, its JSON, and whether the filter keeps it."""
    source = trips.read(trips.tiled(bench, 1))
    numbered = f"SELECT row_number() OVER () AS id, * FROM {source} LIMIT 100000"
    query = f"SELECT id, encode(to_json(trip)::TEXT), fare > 0 FROM ({numbered}) AS trip"
    return iter(trips.connect().sql(query).fetchall())


@dataclass
class Timing:
    latencies: list[float] = field(default_factory=list)
    arrivals: list[float] = field(default_factory=list)

    def longest_gap(self) -> float:
        return max(after - before for before, after in itertools.pairwise(self.arrivals))


@dataclass
class Stream:
    messages: Iterator[tuple[int, bytes, bool]]
    sender: zmq.Socket[bytes]
    receiver: zmq.Socket[bytes]

    def connect(self) -> None:
        """Sends until something comes back, and waits for the rest of that."""

        def echoes() -> int:
            self.sender.send(next(self.messages)[1])
            return self.receiver.poll(100)

        wait_for("rows come back", echoes)
        while self.receiver.poll(300):
            self.receiver.recv_multipart()

    def time(self, seconds: float) -> Timing:
        """Fails unless just the rows that the filter keeps come back, once each."""
        timing, start = Timing(), time.perf_counter()
        on_the_way: dict[int, float] = {}
        for index, (number, text, is_kept) in enumerate(self.messages):
            while (wait := start + index / RATE - time.perf_counter()) > 0:
                # A poll counts whole milliseconds, so it is kept for when a row may come.
                if on_the_way:
                    self._receive(1, on_the_way, timing)
                else:
                    time.sleep(wait)
            if is_kept:
                on_the_way[number] = time.perf_counter()
            self.sender.send(text)
            if index >= seconds * RATE:
                break
        while on_the_way:
            if not self._receive(5000, on_the_way, timing):
                raise AssertionError(f"{len(on_the_way)} rows did not come back")
        return timing

    def _receive(self, millis: int, on_the_way: dict[int, float], timing: Timing) -> bool:
        if not self.receiver.poll(millis):
            return False
        payload, now = self.receiver.recv_multipart()[-1], time.perf_counter()
        for line in payload.splitlines():
            number = json.loads(line)["id"]
            if number not in on_the_way:
                raise AssertionError(f"trip {number} came twice, or passed the filter wrongly")
            timing.latencies.append(now - on_the_way.pop(number))
            timing.arrivals.append(now)
        return True


@contextmanager
def through_fogline(bench: Bench) -> Iterator[tuple[Site, Stream]]:
    with Site(bench) as site:
        source, sink = endpoint(free_port()), endpoint(free_port())
        site.cloud(JOB.format(sink=sink))
        site.fog(0)
        site.edge(0, source)
        receiver = site.connect(zmq.SUB, "cloud", sink)
        receiver.subscribe(b"")
        stream = Stream(messages(bench), site.connect(zmq.PUSH, "edge-0", source), receiver)
        stream.connect()
        yield site, stream
        site.stop_cloud()
        trips.check_closed_windows(trips.tiled(bench, 1), site.out / "revenue.csv")

"""A filtered row's way through three tiers, beside what a disk sync and ZeroMQ alone take."""

import os
import statistics
import sys
import time

import zmq

from .bench import Bench, Row
from .process import Process, endpoint, free_port
from .stream import RATE, Stream, messages, through_fogline

ROUNDS, SECONDS = 5, 3

# libzmq's own loop, so that no Python runs between the two hops.
PROXY = """
import sys, zmq
front, back = zmq.Context().socket(zmq.PULL), zmq.Context().socket(zmq.PUSH)
for socket, address in zip((front, back), sys.argv[2:]):
    socket.curve_server, socket.curve_secretkey = True, sys.argv[1].encode()
    socket.bind(address)
zmq.proxy(front, back)
"""


def p99(seconds: list[float]) -> float:
    return 1000 * statistics.quantiles(seconds, n=100)[-1]


def syncs(bench: Bench, seconds: float) -> list[float]:
    """Appends of one row's size, at the stream's rate."""
    times: list[float] = []
    with (bench.work / "synced").open("wb", buffering=0) as file:
        end = time.perf_counter() + seconds
        while (start := time.perf_counter()) < end:
            file.write(bytes(200))
            os.fdatasync(file.fileno())
            times.append(time.perf_counter() - start)
            time.sleep(max(0, 1 / RATE - times[-1]))
    return times


def measure(bench: Bench) -> list[Row]:
    (public, secret), addresses = zmq.curve_keypair(), [endpoint(free_port()) for _ in range(2)]
    command = [sys.executable, "-c", PROXY, secret.decode(), *addresses]
    # Or the kernel may write back the files of other measures in the middle of this one.
    os.sync()
    with through_fogline(bench) as (site, stream), Process(command, bench.work / "proxy.log"):
        sockets: list[zmq.Socket[bytes]] = [
            site.enter_context(zmq.Context.instance().socket(kind)) for kind in (zmq.PUSH, zmq.PULL)
        ]
        for socket, address in zip(sockets, addresses, strict=True):
            socket.curve_publickey, socket.curve_secretkey = zmq.curve_keypair()
            socket.curve_serverkey, socket.linger = public, 0
            socket.connect(address)
        unfiltered = ((number, text, True) for number, text, _ in messages(bench))
        direct = Stream(unfiltered, sockets[0], sockets[1])
        direct.connect()
        ours: list[float] = []
        disk: list[float] = []
        hops: list[float] = []
        for _ in range(bench.scaled(ROUNDS)):
            ours += stream.time(SECONDS).latencies
            disk += syncs(bench, SECONDS)
            hops += direct.time(SECONDS).latencies
    beside = f"A sync: {p99(disk):.2g} ms. Two hops: {p99(hops):.2g} ms"
    return [Row("Latency of a filtered row, p99", f"{p99(ours):.3g} ms", beside)]

"""Deliveries per CPU-second of the broker: a fog, libzmq's proxy, Mosquitto and NATS."""

import itertools
import os
import select
import socket
import statistics
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass

from . import dialects
from .bench import Bench, rounded, times
from .dialects import MARKER, Dialect
from .process import Process, connect, endpoint, free_port, on_cores, program, wait_for
from .report import grid
from .site import Site

ROUNDS, SECONDS = 5, 0.5
# To a write, which is then about the 8 KB that libzmq gathers.
BURST = 64
# In bursts the publisher stays this many messages ahead of the slowest subscriber, so that none is
# dropped. Singly it waits for each.
WINDOW = 4096
MANY = 1000
FIRST_CORE, LAST_CORE = slice(1), slice(-1, None)

# libzmq's own loop, so that no Python runs for a message.
PROXY = """
import sys, zmq
context = zmq.Context()
front, back = context.socket(zmq.XSUB), context.socket(zmq.XPUB)
for socket, address in zip((front, back), sys.argv[1:]):
    socket.hwm = 0
    socket.bind(address)
zmq.proxy(front, back)
"""


@dataclass(frozen=True)
class Broker:
    process: Process
    publish_port: int
    subscribe_port: int
    dialect: Dialect
    # Of its topics, since two kinds of client share the fog.
    prefix: bytes = b"plain/"


@dataclass(frozen=True)
class Workload:
    burst: int
    topics: int
    subscribers: int


WORKLOADS = [
    Workload(burst, topics, subscribers)
    for burst in (BURST, 1)
    for topics in (1, MANY)
    for subscribers in (1, 10, 100)
]


def open_clients(stack: ExitStack, port: int, openings: list[list[bytes]]) -> list[socket.socket]:
    clients = [wait_for("the broker listens", lambda: connect(port)) for _ in openings]
    for client in clients:
        stack.enter_context(client).setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for step in zip(*openings, strict=True):
        for client, text in zip(clients, step, strict=True):
            client.sendall(text)
        time.sleep(0.15)
    return clients


class Clients:
    """One publisher, and subscribers to all its topics."""

    def __init__(self, stack: ExitStack, broker: Broker, load: Workload) -> None:
        self.process, self.load = broker.process, load
        openings = [broker.dialect.subscriber(n, broker.prefix) for n in range(load.subscribers)]
        self.readers = [
            own.fileno() for own in open_clients(stack, broker.subscribe_port, openings)
        ]
        [self.publisher] = open_clients(stack, broker.publish_port, [broker.dialect.publisher])
        self.readable = stack.enter_context(select.epoll())
        for reader in self.readers:
            self.readable.register(reader, select.EPOLLIN)
        topics = itertools.cycle(b"%b%d" % (broker.prefix, n) for n in range(load.topics))
        bursts = (list(itertools.islice(topics, load.burst)) for _ in range(load.topics))
        self.writes = itertools.cycle([broker.dialect.write(burst) for burst in bursts])

    def deliveries_per_cpu_second(self, seconds: float) -> float:
        """Fails unless every subscriber gets every message once."""
        name, window = self.process.log.stem, WINDOW if self.load.burst > 1 else 1
        sent, counts, tails = 0, dict.fromkeys(self.readers, 0), dict.fromkeys(self.readers, b"")
        before, end = self.process.cpu_seconds(), time.monotonic() + seconds
        while (slowest := min(counts.values())) < sent or time.monotonic() < end:
            while sent - slowest < window and time.monotonic() < end:
                self.publisher.sendall(next(self.writes))
                sent += self.load.burst
            events = self.readable.poll(5) if slowest < sent else []
            for reader, _ in events:
                if not (text := os.read(reader, 1 << 18)):
                    raise AssertionError(f"{name} closed a subscriber's connection")
                counts[reader] += text.count(MARKER) + (tails[reader] + text[:7]).count(MARKER)
                tails[reader] = (tails[reader] + text[-7:])[-7:]
            if slowest < sent and not events:
                raise AssertionError(f"{name} lost {sent - slowest} messages")
        if max(counts.values()) > sent:
            raise AssertionError(f"{name} repeated messages")
        return sum(counts.values()) / (self.process.cpu_seconds() - before)


def start_brokers(site: Site) -> list[Broker]:
    """In the order of the table's columns. The fog is the home of every topic."""
    publish, subscribe, front, back, mqtt, nats = (free_port() for _ in range(6))
    names = (f"{prefix}/{n}" for prefix in ("plain", "block") for n in range(MANY))
    topics = "".join(f"[[topic]]\nname = '{name}'\np90 = '10s'\n" for name in names)
    (site.folder / "topics.toml").write_text(topics)
    (site.folder / "mosquitto.conf").write_text(
        f"listener {mqtt} 127.0.0.1\nallow_anonymous true\nmax_queued_messages {2 * WINDOW}\n"
        "set_tcp_nodelay true\n"
    )

    def start(name: str, *command: str) -> Process:
        return site.enter_context(Process(command, site.folder / f"{name}.log"))

    with on_cores(LAST_CORE):
        site.cloud("", "--topics=topics.toml")
    with on_cores(FIRST_CORE):
        ports = f"--publish-listen={endpoint(publish)}", f"--subscribe-listen={endpoint(subscribe)}"
        fog = site.fog(0, *ports)
        proxy = start("proxy", sys.executable, "-c", PROXY, endpoint(front), endpoint(back))
        mosquitto = start("mosquitto", program("mosquitto"), "-c", "mosquitto.conf")
        server = start("nats", program("nats-server"), "--addr=127.0.0.1", f"--port={nats}")
    wait_for("the topics have a home", lambda: site.call("status")["topics"]["topics"][0]["broker"])
    return [
        Broker(fog, publish, subscribe, dialects.PLAIN),
        Broker(fog, publish, subscribe, dialects.NUMBERED, b"block/"),
        Broker(proxy, front, back, dialects.PLAIN),
        Broker(mosquitto, mqtt, mqtt, dialects.MQTT),
        Broker(server, nats, nats, dialects.NATS),
    ]


def compare(bench: Bench, brokers: list[Broker], load: Workload) -> list[str]:
    """The brokers take turns, so that a slow spell of the machine falls on all."""
    with ExitStack() as stack, on_cores(LAST_CORE):
        clients = [Clients(stack, broker, load) for broker in brokers]
        rounds = [
            [own.deliveries_per_cpu_second(SECONDS) for own in clients]
            for _ in range(bench.scaled(ROUNDS))
        ]
    rates = [statistics.median(own) for own in zip(*rounds, strict=True)]
    plain, numbered, proxy, *others = rates
    return [
        "In bursts" if load.burst > 1 else "Singly",
        f"{load.topics:,}",
        str(load.subscribers),
        *(rounded(rate / 1000) for rate in rates),
        times(plain / proxy),
        times(numbered / max(proxy, *others)),
    ]


def table(bench: Bench) -> str:
    headings = ["Sent", "Topics", "Subscribers", "Fogline, plain", "Fogline, numbered"]
    headings += ["libzmq", "Mosquitto", "NATS", "Plain over libzmq", "Numbered over the best"]
    with Site(bench, keys=False) as site:
        brokers = start_brokers(site)
        return grid(headings, [compare(bench, brokers, load) for load in WORKLOADS])

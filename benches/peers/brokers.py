"""Deliveries per CPU-second of the broker: a fog, Mosquitto and NATS, each on one core."""

import os
import select
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from . import dialects
from .bench import Bench, Row, compared
from .dialects import MARKER, MESSAGES, Dialect
from .process import Process, endpoint, free_port, wait_for
from .site import Site

SECONDS = 2

# The publisher stays this many messages ahead of the slowest subscriber, so that none is dropped.
WINDOW = 4096

# The process, and its ports for publishers and for subscribers.
Broker = tuple[Process, int, int]


@contextmanager
def on_core(index: int) -> Iterator[None]:
    """For this process, and those that it starts meanwhile."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [sorted(allowed)[index]])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def connect(port: int) -> socket.socket | None:
    try:
        return socket.create_connection(("127.0.0.1", port))
    except ConnectionRefusedError:
        return None


def open_clients(stack: ExitStack, port: int, openings: list[list[bytes]]) -> list[socket.socket]:
    clients = [wait_for("the broker listens", lambda: connect(port)) for _ in openings]
    for client in clients:
        stack.enter_context(client).setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for step in zip(*openings, strict=True):
        for client, text in zip(clients, step, strict=True):
            client.sendall(text)
        time.sleep(0.3)
    return clients


def deliveries_per_cpu_second(broker: Broker, dialect: Dialect, subscribers: int) -> float:
    """Fails unless every subscriber gets every message."""
    process, publish_port, subscribe_port = broker
    with ExitStack() as stack, select.epoll() as readable, on_core(-1):
        openings = [dialect.subscriber(n) for n in range(subscribers)]
        readers = [client.fileno() for client in open_clients(stack, subscribe_port, openings)]
        [publisher] = open_clients(stack, publish_port, [dialect.publisher])
        for reader in readers:
            readable.register(reader, select.EPOLLIN)
        sent, counts, tails = 0, dict.fromkeys(readers, 0), dict.fromkeys(readers, b"")
        before, end = process.cpu_seconds(), time.monotonic() + SECONDS
        while (slowest := min(counts.values())) < sent or time.monotonic() < end:
            while sent - slowest < WINDOW and time.monotonic() < end:
                publisher.sendall(dialect.messages)
                sent += MESSAGES
            events = readable.poll(5) if slowest < sent else []
            for reader, _ in events:
                if not (text := os.read(reader, 1 << 18)):
                    raise AssertionError(f"{process.log.stem} closed a subscriber's connection")
                counts[reader] += text.count(MARKER) + (tails[reader] + text[:7]).count(MARKER)
                tails[reader] = (tails[reader] + text[-7:])[-7:]
            if slowest < sent and not events:
                raise AssertionError(f"{process.log.stem} lost {sent - slowest} messages")
        if max(counts.values()) > sent:
            raise AssertionError(f"{process.log.stem} repeated messages")
        return sum(counts.values()) / (process.cpu_seconds() - before)


def program(name: str) -> str:
    """Debian puts servers where only root looks."""
    return shutil.which(name) or f"/usr/sbin/{name}"


def start_brokers(site: Site) -> tuple[Broker, Broker, Broker]:
    """A fog that is the topic's home, Mosquitto and NATS."""
    publish, subscribe, mqtt, nats = (free_port() for _ in range(4))
    folder: Path = site.folder
    (folder / "topics.toml").write_text(
        f"[[topic]]\nname = '{dialects.TOPIC.decode()}'\np90 = '10s'\n"
    )
    (folder / "mosquitto.conf").write_text(
        f"listener {mqtt} 127.0.0.1\nallow_anonymous true\nmax_queued_messages {2 * WINDOW}\n"
    )
    site.cloud("", "--topics=topics.toml")
    with on_core(0):
        ports = f"--publish-listen={endpoint(publish)}", f"--subscribe-listen={endpoint(subscribe)}"
        fog = site.fog(0, *ports)
        command = [program("mosquitto"), "-c", "mosquitto.conf"]
        mosquitto = site.enter_context(Process(command, folder / "mosquitto.log"))
        command = [program("nats-server"), "--addr=127.0.0.1", f"--port={nats}"]
        nats_server = site.enter_context(Process(command, folder / "nats.log"))
    wait_for("the topic has a home", lambda: site.call("status")["topics"]["topics"][0]["broker"])
    return (fog, publish, subscribe), (mosquitto, mqtt, mqtt), (nats_server, nats, nats)


def measure(bench: Bench) -> list[Row]:
    rows = []
    with Site(bench, keys=False) as site:
        fog, mosquitto, nats = start_brokers(site)
        for clients, own, peer, broker, dialect in [
            ("plain ZeroMQ", dialects.PLAIN, "Mosquitto", mosquitto, dialects.MQTT),
            ("our format", dialects.NUMBERED, "NATS", nats, dialects.NATS),
            ("ours, one to a block", dialects.NUMBERED_SINGLY, "NATS", nats, dialects.NATS),
        ]:
            for subscribers in (1, 10, 100):
                ours = deliveries_per_cpu_second(fog, own, subscribers)
                theirs = deliveries_per_cpu_second(broker, dialect, subscribers)
                name = f"Deliveries per CPU-second, {clients}, to {subscribers}"
                rows.append(compared(name, ours, peer, theirs))
    return rows

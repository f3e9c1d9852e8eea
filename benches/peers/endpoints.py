"""The other ends of Fogline's inputs and targets. Each is the least that takes or gives rows."""

import http.client
import http.server
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import zmq

from .dialects import MQTT, mqtt_connect, mqtt_packet, mqtt_text
from .mosquitto import Send, start_broker
from .process import Process, connect, endpoint, free_port, wait_for
from .site import Site

BROKER_SETTINGS = "set_tcp_nodelay true\nmax_queued_messages 0"
# `nobody`, since PostgreSQL refuses to run as root.
UNPRIVILEGED = 65_534


@dataclass(frozen=True)
class Input:
    url: str
    # To be called once the edge is up.
    open: Callable[[], Send]
    broker: Process | None = None


@dataclass(frozen=True)
class Target:
    options: str
    # How many rows have come.
    count: Callable[[], int]


def zeromq_input(site: Site) -> Input:
    url = endpoint(free_port())
    return Input(url, lambda: site.connect(zmq.PUSH, "edge-0", url).send)


def mqtt_input(site: Site) -> Input:
    """At QoS 1, without waiting for each acknowledgement."""
    broker = start_broker(site, site.folder / "input.conf", port := free_port(), BROKER_SETTINGS)

    def publisher() -> Send:
        log = site.nodes["edge-0"].log
        wait_for("the edge subscribes", lambda: site.check() and "subscribed" in log.read_text())
        client = site.enter_context(wait_for("the broker listens", lambda: connect(port)))
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.sendall(mqtt_connect(b"sensor"))
        drain(client, lambda _: None)
        return lambda rows: client.sendall(mqtt_packet(0x32, mqtt_text(b"trips") + b"\0\1" + rows))

    return Input(f"mqtt://127.0.0.1:{port}/trips", publisher, broker)


def http_input(site: Site) -> Input:
    port = free_port()

    def poster() -> Send:
        client = http.client.HTTPConnection("127.0.0.1", port)
        client.sock = site.enter_context(wait_for("the edge listens", lambda: connect(port)))
        client.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

        def post(rows: bytes) -> None:
            client.request("POST", "/", rows, {"Content-Type": "application/json"})
            answer = client.getresponse()
            text = answer.read()
            if answer.status >= 300:
                raise AssertionError(f"the edge answered {answer.status}: {text!r}")

        return post

    return Input(f"http://127.0.0.1:{port}", poster)


def drain(client: socket.socket, take: Callable[[bytes], object]) -> None:
    """On a thread, until the connection ends."""

    def read() -> None:
        try:
            while text := client.recv(1 << 18):
                take(text)
        except OSError:
            pass

    threading.Thread(target=read, daemon=True).start()


class Counter:
    """Of rows as JSON objects, whose first key is `id`."""

    def __init__(self) -> None:
        self.rows, self._tail = 0, b""

    def add(self, text: bytes) -> None:
        joined = self._tail + text
        self.rows, self._tail = self.rows + joined.count(b'{"id"'), joined[-4:]


def file_target(site: Site) -> Target:
    return Target("format = 'csv'", lambda: int(site.call("status")["queries"][0]["rows"]))


def zeromq_target(site: Site) -> Target:
    url, counter = endpoint(free_port()), Counter()
    receiver = site.bind(zmq.PULL, url)
    receiver.rcvhwm = 0

    def count() -> int:
        while receiver.poll(0):
            counter.add(receiver.recv())
        return counter.rows

    return Target(f"connector = 'zeromq_push', url = '{url}'", count)


def mqtt_target(site: Site) -> Target:
    start_broker(site, site.folder / "target.conf", port := free_port(), BROKER_SETTINGS)
    client, counter = site.enter_context(wait_for("it listens", lambda: connect(port))), Counter()
    client.sendall(b"".join(MQTT.subscriber(0, b"")))
    drain(client, counter.add)
    return Target(f"connector = 'mqtt', url = 'mqtt://127.0.0.1:{port}/paid'", lambda: counter.rows)


def http_target(site: Site) -> Target:
    counter = Counter()

    class Receiver(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            counter.add(self.rfile.read(int(self.headers["Content-Length"])))
            self.wfile.write(b"HTTP/1.1 204 No Content\r\n\r\n")

    server = site.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Receiver))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    site.callback(server.shutdown)
    url = f"http://127.0.0.1:{server.server_port}/"
    return Target(f"connector = 'http', url = '{url}'", lambda: counter.rows)


def postgres_target(site: Site) -> Target:
    programs, port = max(Path("/usr/lib/postgresql").glob("*/bin")), free_port()
    folder, user = site.enter_context(tempfile.TemporaryDirectory()), None
    if os.geteuid() == 0:
        shutil.chown(folder, user := UNPRIVILEGED)
    create = [f"{programs}/initdb", "-D", folder, "-U", "fogline", "-A", "trust", "--no-sync"]
    subprocess.run(create, user=user, cwd=folder, check=True, capture_output=True)
    serve = [f"{programs}/postgres", "-D", folder, "-p", str(port), "-h", "127.0.0.1", "-k", ""]
    server = subprocess.Popen(serve, user=user, cwd=folder, stderr=subprocess.DEVNULL)
    site.callback(server.wait)
    site.callback(server.send_signal, 2)
    url = f"postgres://fogline@127.0.0.1:{port}/postgres"

    def count() -> int:
        query = [f"{programs}/psql", url, "-Atc", "SELECT count(*) FROM paid"]
        return int(subprocess.run(query, capture_output=True, check=False).stdout or 0)

    wait_for("PostgreSQL listens", lambda: connect(port)).close()
    return Target(f"connector = 'postgres', url = '{url}'", count)


INPUTS = {"ZeroMQ": zeromq_input, "MQTT": mqtt_input, "HTTP": http_input}
TARGETS = {
    "A file": file_target,
    "ZeroMQ": zeromq_target,
    "MQTT": mqtt_target,
    "HTTP": http_target,
    "PostgreSQL": postgres_target,
}

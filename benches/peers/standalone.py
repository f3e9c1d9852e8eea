"""A site that is one process: how soon it sounds an alarm with no cloud, and what it takes."""

import json
import os
import random
import select
import socket
import subprocess
import time
from pathlib import Path

from .bench import Bench, Row
from .dialects import mqtt_connect, mqtt_packet, mqtt_text
from .latency import p99
from .mosquitto import Send, publisher, start_broker
from .process import Process, connect, free_port, wait_for
from .site import Site

NAME = "room"
RATE, SECONDS, IDLE_SECONDS, SENSORS = 1_000, 40, 20, 50
QUIET_RATE = 10
# What an SD card gets by default.
SPARING = "--sync-interval=5s"

MEANS = "window_start TIMESTAMP, sensor INT, mean DOUBLE"
ROWS = "ts TIMESTAMP, sensor INT, celsius DOUBLE"
OWN = "OVER (PARTITION BY sensor ORDER BY ts)"


def means(window: str) -> str:
    return f"SELECT window_start, sensor, avg(celsius) FROM {window} GROUP BY ALL"


# Each with its target's columns. Half of them run on the edge.
QUERIES = {
    "alarms": ("id BIGINT", "SELECT id FROM readings WHERE celsius > 8"),
    "recent": (MEANS, means("TUMBLE(readings, ts, INTERVAL 10 SECOND)")),
    "silent": (MEANS, means("SESSION(readings, ts, INTERVAL 1 MINUTE)")),
    "trend": (MEANS, means("HOP(readings, ts, INTERVAL 10 SECOND, INTERVAL 5 MINUTE)")),
    "jumps": (
        ROWS,
        f"SELECT ts, sensor, celsius FROM readings QUALIFY celsius - lag(celsius) {OWN} > 5",
    ),
    "minutely": (MEANS, means("TUMBLE(readings, ts, INTERVAL 1 MINUTE)")),
    "hourly": (MEANS, means("TUMBLE(readings, ts, INTERVAL 1 HOUR)")),
    "daily": (MEANS, means("TUMBLE(readings, ts, INTERVAL 1 DAY)")),
    "rolling": (MEANS, means("HOP(readings, ts, INTERVAL 1 MINUTE, INTERVAL 1 HOUR)")),
    "warm": (ROWS, "SELECT ts, sensor, celsius FROM readings WHERE celsius > 8"),
}


def job(broker: str) -> str:
    text = """CREATE TABLE readings
        (ts TIMESTAMP DEFAULT now(), id BIGINT, sensor INT, celsius DOUBLE)
        WITH (event_time = 'ts');"""
    for index, (name, (columns, query)) in enumerate(QUERIES.items()):
        at_edge = f"WITH (at = 'edge', connector = 'mqtt', url = '{broker}/{name}')"
        options = at_edge if 2 * index < len(QUERIES) else ""
        text += f"CREATE TABLE {name} ({columns}) {options}; INSERT INTO {name} {query};\n"
    return text


class Siren:
    """Subscribes to the alarms at QoS 0."""

    def __init__(self, site: Site, port: int) -> None:
        self._socket = site.enter_context(wait_for("the broker listens", lambda: connect(port)))
        self._socket.sendall(mqtt_connect(b"siren"))
        self._socket.sendall(mqtt_packet(0x82, b"\0\1" + mqtt_text(b"alarms") + b"\0"))
        self._socket.recv(9, socket.MSG_WAITALL)
        self.heard: dict[int, float] = {}

    def listen_until(self, end: float) -> None:
        while select.select([self._socket], [], [], max(0, end - time.perf_counter()))[0]:
            _, length = self._socket.recv(2, socket.MSG_WAITALL)
            payload = self._socket.recv(length, socket.MSG_WAITALL)[len(mqtt_text(b"alarms")) :]
            self.heard.setdefault(json.loads(payload)["id"], time.perf_counter())


def stream(send: Send, siren: Siren, rate: int, seconds: int) -> list[float]:
    """Gives the delay of each alarm, of which there are ten a second."""
    rng, sent, start = random.Random(rate), {}, time.perf_counter()
    first = max(siren.heard, default=0) + 1
    for count in range(rate * seconds):
        siren.listen_until(start + (count + rng.random()) / rate)
        celsius = round(rng.uniform(3, 5), 1)
        if count % (rate // QUIET_RATE) == 0:
            celsius, sent[first + count] = 9.5, time.perf_counter()
        row = {"id": first + count, "sensor": rng.randrange(SENSORS), "celsius": celsius}
        send(json.dumps(row).encode())
    siren.listen_until(time.perf_counter() + 2)
    return [siren.heard[number] - at for number, at in sent.items()]


def idle_share(node: Process, seconds: int) -> str:
    before = node.cpu_seconds()
    time.sleep(seconds)
    return f"{100 * (node.cpu_seconds() - before) / seconds:.2g}% of a core"


def uncache(program: Path) -> None:
    """As after a boot. A file that was just written is cached, and mapped, in larger pieces."""
    with program.open("rb") as file:
        os.fsync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(bench: Bench) -> list[Row]:
    uncache(bench.binary)
    seconds, idle_seconds = bench.scaled(SECONDS), bench.scaled(IDLE_SECONDS)
    with Site(bench) as site:
        start_broker(
            site, site.folder / "mosquitto.conf", port := free_port(), "set_tcp_nodelay true"
        )
        broker = f"mqtt://127.0.0.1:{port}"
        init = [str(bench.binary), "init", str(site.folder), f"--site={NAME}"]
        subprocess.run(init, check=True, capture_output=True)
        cloud = site.cloud(job(broker))

        def start() -> Process:
            node = site.site(NAME, f"--input=readings={broker}/trips", SPARING)
            wait_for("it subscribes", lambda: site.check() and "subscribed" in node.log.read_text())
            return node

        node, send, siren = start(), publisher(site, port), Siren(site, port)
        wait_for("it has the job", lambda: site.check() and "running on" in node.log.read_text())
        before = node.cpu_seconds()
        stream(send, siren, RATE, seconds)
        busy = f"{100 * (node.cpu_seconds() - before) / seconds:.2g}% of a core"
        rows = [
            Row(f"Peak memory at {RATE:,} readings a second", f"{node.peak_megabytes():.3g} MB"),
            Row("CPU at that rate", busy),
            Row("CPU when idle", idle_share(node, idle_seconds)),
        ]
        cloud.child.kill()
        del site.nodes["cloud"]
        rows.append(Row("CPU when idle, with the cloud dead", idle_share(node, idle_seconds)))
        for state in ("with the cloud dead", "and after a kill of the site"):
            for rate in (QUIET_RATE, RATE):
                delay = p99(stream(send, siren, rate, seconds))
                rows.append(Row(f"An alarm, p99, {state}, at {rate:,} a second", f"{delay:.3g} ms"))
            node.child.kill()
            node.child.wait()
            node = start()
        return rows

"""What an edge writes to its disk at 10 rows a second, by the kernel's count for a loop device."""

import json
import os
import select
import shlex
import socket
import socketserver
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import zmq

from .bench import Bench, Row
from .dialects import mqtt_packet
from .mosquitto import Send, publisher, start_broker
from .process import endpoint, free_port, wait_for
from .site import Site

RATE, SECONDS = 10, 120
# Linux's default age for writing back a dirty page, which a machine may have raised.
WRITE_BACK_SECONDS = 30
IMAGE_BYTES, SECTOR_BYTES = 256 << 20, 512

JOB = """
CREATE TABLE trips (ts TIMESTAMP, sensor INT, value DOUBLE) WITH (event_time = 'ts');
INSERT INTO means SELECT window_start, sensor, avg(value) AS mean
FROM TUMBLE(trips, ts, INTERVAL '1' MINUTE) GROUP BY window_start, sensor;
"""


@dataclass(frozen=True)
class Case:
    name: str
    is_card: bool = True
    is_mqtt: bool = False
    # For MQTT 3.1.1, how many messages the broker sends ahead of their acknowledgements.
    window: int | None = None
    # How many rows are sent at the same moment.
    burst: int = 1
    has_job: bool = True
    flags: tuple[str, ...] = ()


CASES = (
    Case("SD card, ZeroMQ"),
    Case("SD card, MQTT", is_mqtt=True),
    Case("SD card, MQTT, each second's rows at once", is_mqtt=True, burst=RATE),
    Case("SD card, MQTT 3.1.1 with 20 messages in flight", is_mqtt=True, window=20),
    Case("SD card, MQTT 3.1.1 with 10 messages in flight", is_mqtt=True, window=10),
    Case("SD card, MQTT 3.1.1 with 1 message in flight", is_mqtt=True, window=1),
    Case("SD card, MQTT, before the first job", is_mqtt=True, has_job=False),
    Case("SD card, MQTT, `--spool-limit 1MB`", is_mqtt=True, flags=("--spool-limit=1MB",)),
    Case("Another disk, ZeroMQ", is_card=False),
    Case("Another disk, MQTT", is_card=False, is_mqtt=True),
)


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


@contextmanager
def loop_device(image: Path, folder: Path) -> Iterator[Path]:
    """Mounts a new ext4 on `folder`, and gives its device's place in /sys."""
    with image.open("wb") as file:
        file.truncate(IMAGE_BYTES)
    # Or the kernel would be clearing these tables during the count.
    run("mkfs.ext4", "-q", "-b4096", "-Elazy_itable_init=0,lazy_journal_init=0", image)
    folder.mkdir()
    run("mount", "-o", "loop", image, folder)
    try:
        device = folder.stat().st_dev
        yield Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}")
    finally:
        run("umount", folder)


def seeing_a_card(site: Site, device: Path) -> Path:
    """A command that runs Fogline in a mount namespace where /sys calls `device` an SD card."""
    devices, command = site.folder / "devices", site.folder / "fogline-on-card"
    (devices / "mmcblk0/device").mkdir(parents=True)
    (devices / "mmcblk0/device/type").write_text("SD\n")
    (devices / device.name).symlink_to("mmcblk0")
    inside = f'mount --bind {shlex.quote(str(devices))} {device.parent} && exec "$0" "$@"'
    words = shlex.join(["unshare", "--mount", "sh", "-c", inside, str(site.binary)])
    command.write_text(f'#!/bin/sh\nexec {words} "$@"\n')
    command.chmod(0o755)
    return command


def without_version_5(site: Site, port: int) -> int:
    """A relay that refuses MQTT 5, in which Mosquitto takes the client's window for its own."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            if b"MQTT\5" in (hello := self.request.recv(4096)):
                self.request.sendall(mqtt_packet(0x20, b"\0\1"))
                return
            with socket.create_connection(("127.0.0.1", port)) as broker, suppress(OSError):
                peers = {broker: self.request, self.request: broker}
                source, data = self.request, hello
                while data:
                    peers[source].sendall(data)
                    source = select.select(list(peers), [], [])[0][0]
                    data = source.recv(4096)

    server = site.enter_context(socketserver.TCPServer(("127.0.0.1", 0), Relay))
    threading.Thread(target=server.serve_forever).start()
    site.callback(server.shutdown)
    return server.server_address[1]


def start(site: Site, case: Case, device: Path) -> Send:
    # With every operator in the cloud, each checkpoint trims the spool.
    site.cloud(JOB, "--policy=cloud")
    site.fog(0)
    if not case.has_job:
        site.nodes["fog-0"].child.kill()
    if case.is_card:
        site.binary = seeing_a_card(site, device)
    if not case.is_mqtt:
        site.edge(0, address := endpoint(free_port()), *case.flags)
        site.wait_for_status("edges", "edge-0")
        return site.connect(zmq.PUSH, "edge-0", address).send
    limit = f"max_inflight_messages {case.window}" if case.window else ""
    start_broker(site, site.folder / "broker.conf", port := free_port(), limit)
    send = publisher(site, port)
    if case.window:
        port = without_version_5(site, port)
    edge = site.edge(0, f"mqtt://127.0.0.1:{port}/trips", *case.flags)
    wait_for(
        "the edge subscribes", lambda: edge.has_ended() or "subscribed" in edge.log.read_text()
    )
    return send


def written_bytes(device: Path, folder: Path) -> int:
    """With all that is dirty."""
    run("sync", "--file-system", folder)
    return SECTOR_BYTES * int((device / "stat").read_text().split()[6])


def send_rows(send: Send, seconds: int, burst: int) -> None:
    begun = time.monotonic()
    for n in range(seconds * RATE):
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        send(json.dumps({"ts": now, "sensor": n % RATE, "value": 20 + n % 97 / 10}).encode())
        if (n + 1) % burst == 0:
            time.sleep(max(0, begun + (n + 1) / RATE - time.monotonic()))


def gigabytes_a_day(bench: Bench, case: Case) -> float:
    """Fails unless every row reaches the cloud, where there is one."""
    with Site(bench) as site:
        folder = site.folder / "edge-0/data"
        device = site.enter_context(loop_device(site.folder / "image", folder))
        send = start(site, case, device)
        # The files that are made once are not to be scaled to a day.
        send_rows(send, warm_up := 6, case.burst)
        first = last = written_bytes(device, folder)
        begun, periods = time.monotonic(), bench.scaled(SECONDS // WRITE_BACK_SECONDS)
        for _ in range(periods):
            send_rows(send, WRITE_BACK_SECONDS, case.burst)
            last = written_bytes(device, folder)
        seconds, rows = time.monotonic() - begun, (warm_up + periods * WRITE_BACK_SECONDS) * RATE
        site.nodes["edge-0"].has_ended()
        if case.has_job:
            wait_for(
                "all rows arrive", lambda: site.call("status")["fogs"][0]["input_rows"] == rows
            )
        return (last - first) / seconds * 86_400 / 1e9


def measure(bench: Bench) -> list[Row]:
    # Each has a device of its own, and mostly sleeps.
    with ThreadPoolExecutor(len(CASES)) as pool:
        figures = pool.map(lambda case: gigabytes_a_day(bench, case), CASES)
        return [Row(c.name, f"{gb:.2f} GB a day") for c, gb in zip(CASES, figures, strict=True)]

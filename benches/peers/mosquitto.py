"""A Mosquitto broker, and a sensor that publishes to it."""

import socket
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from .dialects import mqtt_connect, mqtt_packet, mqtt_text
from .process import Process, connect, program, wait_for

Send = Callable[[bytes], object]


def start_broker(
    stack: ExitStack, config: Path, port: int, settings: str = "", address: str = "127.0.0.1"
) -> Process:
    config.write_text(f"listener {port} {address}\nallow_anonymous true\n{settings}\n")
    return stack.enter_context(
        Process([program("mosquitto"), "-c", config], config.with_suffix(".log"))
    )


def publisher(stack: ExitStack, port: int) -> Send:
    """MQTT 3.1.1 at QoS 1."""
    client = stack.enter_context(wait_for("the broker listens", lambda: connect(port)))

    def exchange(packet: bytes) -> None:
        client.sendall(packet)
        client.recv(4, socket.MSG_WAITALL)

    exchange(mqtt_connect(b"sensor"))
    return lambda row: exchange(mqtt_packet(0x32, mqtt_text(b"trips") + b"\0\1" + row))

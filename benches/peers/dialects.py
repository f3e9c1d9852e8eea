"""Just enough of each broker's protocol to publish to topics and subscribe to their prefix.

Every broker then meets the same client, which writes and reads in the same sizes.
"""

import itertools
import struct
from collections.abc import Callable
from dataclasses import dataclass

# Subscribers count this, and so need parse nothing.
MARKER = b"<a trip>"
PAYLOAD = MARKER.ljust(100, b".")
MARK = b"\0fl1:"


@dataclass(frozen=True)
class Dialect:
    """Each opening is a list of what to write in turn, with a pause for the broker's answer."""

    publisher: list[bytes]
    # Given the subscriber's number and a prefix.
    subscriber: Callable[[int, bytes], list[bytes]]
    # One write, with a message for each of these topics.
    write: Callable[[list[bytes]], bytes]


def mqtt_packet(kind: int, body: bytes) -> bytes:
    head, length = bytearray([kind]), len(body)
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length]) + body


def mqtt_text(text: bytes) -> bytes:
    return struct.pack(">H", len(text)) + text


def mqtt_connect(name: bytes) -> bytes:
    return mqtt_packet(0x10, mqtt_text(b"MQTT") + b"\x04\x02\0\0" + mqtt_text(name))


def zmtp_frame(body: bytes, flags: int = 0) -> bytes:
    if len(body) > 255:
        return struct.pack(">BQ", flags | 2, len(body)) + body
    return bytes([flags, len(body)]) + body


def zmtp_opening(kind: bytes) -> list[bytes]:
    greeting = (b"\xff" + bytes(8) + b"\x7f\x03\0NULL").ljust(64, b"\0")
    ready = b"\x05READY\x0bSocket-Type" + struct.pack(">I", len(kind)) + kind
    return [greeting, zmtp_frame(ready, flags=4)]


def zmtp_subscriber(prefix: bytes) -> list[bytes]:
    return [*zmtp_opening(b"SUB"), zmtp_frame(b"\x01" + prefix)]


def zmtp_message(topic: bytes, payload: bytes) -> bytes:
    return zmtp_frame(topic, flags=1) + zmtp_frame(payload)


def blocks(topics: list[bytes]) -> bytes:
    """Fogline's own clients put the messages that are waiting for one topic into a block."""
    entry = struct.pack("<I", len(PAYLOAD)) + PAYLOAD
    runs = itertools.groupby(topics)
    return b"".join(zmtp_message(MARK + topic, entry * len(list(run))) for topic, run in runs)


MQTT = Dialect(
    [mqtt_connect(b"publisher")],
    lambda n, prefix: [
        mqtt_connect(b"%d" % n),
        mqtt_packet(0x82, b"\0\x01" + mqtt_text(prefix + b"#") + b"\0"),
    ],
    lambda topics: b"".join(mqtt_packet(0x30, mqtt_text(topic) + PAYLOAD) for topic in topics),
)
NATS_CONNECT = b'CONNECT {"verbose": false}\r\n'
NATS = Dialect(
    [NATS_CONNECT],
    lambda _, prefix: [NATS_CONNECT, b"SUB %b> 1\r\n" % prefix.replace(b"/", b".")],
    lambda topics: b"".join(
        b"PUB %b %d\r\n%b\r\n" % (topic.replace(b"/", b"."), len(PAYLOAD), PAYLOAD)
        for topic in topics
    ),
)
PLAIN = Dialect(
    zmtp_opening(b"PUB"),
    lambda _, prefix: zmtp_subscriber(prefix),
    lambda topics: b"".join(zmtp_message(topic, PAYLOAD) for topic in topics),
)
NUMBERED = Dialect(zmtp_opening(b"PUB"), lambda _, prefix: zmtp_subscriber(MARK + prefix), blocks)

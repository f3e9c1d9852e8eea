"""Just enough of each broker's protocol to publish to one topic and subscribe to it.

Every broker then meets the same client, which writes and reads in the same sizes.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass

TOPIC = b"trips/74"

# Subscribers count this, and so need parse nothing.
MARKER = b"<a trip>"
PAYLOAD = MARKER.ljust(100, b".")

# To a write, which is then about the 8 KB that libzmq gathers.
MESSAGES = 64


@dataclass(frozen=True)
class Dialect:
    """Each opening is a list of what to write in turn, with a pause for the broker's answer."""

    publisher: list[bytes]
    subscriber: Callable[[int], list[bytes]]
    messages: bytes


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


def zeromq(topic: bytes, payloads: list[bytes]) -> Dialect:
    return Dialect(
        zmtp_opening(b"PUB"),
        lambda _: [*zmtp_opening(b"SUB"), zmtp_frame(b"\x01" + topic)],
        b"".join(zmtp_frame(topic, flags=1) + zmtp_frame(payload) for payload in payloads),
    )


MQTT = Dialect(
    [mqtt_connect(b"publisher")],
    lambda n: [mqtt_connect(b"%d" % n), mqtt_packet(0x82, b"\0\x01" + mqtt_text(TOPIC) + b"\0")],
    mqtt_packet(0x30, mqtt_text(TOPIC) + PAYLOAD) * MESSAGES,
)
NATS_CONNECT = b'CONNECT {"verbose": false}\r\n'
NATS = Dialect(
    [NATS_CONNECT],
    lambda _: [NATS_CONNECT, b"SUB %b 1\r\n" % TOPIC],
    b"PUB %b %d\r\n%b\r\n" % (TOPIC, len(PAYLOAD), PAYLOAD) * MESSAGES,
)
PLAIN = zeromq(TOPIC, [PAYLOAD] * MESSAGES)

# Fogline's own clients put the messages that are waiting for one topic into a block.
NUMBERED_TOPIC, ENTRY = b"\0fl1:" + TOPIC, struct.pack("<I", len(PAYLOAD)) + PAYLOAD
NUMBERED = zeromq(NUMBERED_TOPIC, [ENTRY * MESSAGES])
NUMBERED_SINGLY = zeromq(NUMBERED_TOPIC, [ENTRY] * MESSAGES)

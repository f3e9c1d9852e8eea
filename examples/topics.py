"""Publish to one fog and subscribe at another with pyzmq, and time each delivery.

    fogline fog ... --publish-listen tcp://127.0.0.1:7600
    fogline fog ... --subscribe-listen tcp://127.0.0.1:7601
    python examples/topics.py tcp://127.0.0.1:7600 tcp://127.0.0.1:7601 --subscribers 300

For fogs that run with --keys, add this client's secret key and the two fogs' public keys:

    --curve replay.key fog-1.pub fog-2.pub
"""

import argparse
import time
from pathlib import Path

import zmq


def connect(kind: int, endpoint: str, keys: list[bytes]) -> zmq.Socket[bytes]:
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
    if keys:
        socket.curve_secretkey, socket.curve_serverkey = keys
        socket.curve_publickey = zmq.curve_public(keys[0])
    socket.linger = 0
    socket.rcvtimeo = 60_000
    socket.connect(endpoint)
    return socket


def main() -> None:
    parser = argparse.ArgumentParser(description="Time messages through a topic.")
    parser.add_argument("publish")
    parser.add_argument("subscribe")
    parser.add_argument("--topic", default="trips/queens")
    parser.add_argument("--subscribers", type=int, default=1)
    parser.add_argument("--messages", type=int, default=20)
    parser.add_argument("--curve", nargs=3, type=Path, default=[], metavar="KEY")
    args = parser.parse_args()
    topic = args.topic.encode()
    keys = [path.read_bytes().strip() for path in args.curve]

    publisher = connect(zmq.PUB, args.publish, keys[:2])
    subscribers = [connect(zmq.SUB, args.subscribe, keys[::2]) for _ in range(args.subscribers)]
    for subscriber in subscribers:
        subscriber.subscribe(topic)

    # A message reaches only those who have subscribed by then, so knock until all have.
    for subscriber in subscribers:
        while not subscriber.poll(50):
            publisher.send_multipart([topic, b"knock"])

    longest = 0.0
    for number in range(args.messages):
        message = [topic, b"%4000d" % number]
        start = time.monotonic()
        publisher.send_multipart(message)
        for subscriber in subscribers:
            while (received := subscriber.recv_multipart())[1] == b"knock":
                pass
            if received != message:
                raise SystemExit(f"message {number} did not come in its turn")
        longest = max(longest, time.monotonic() - start)
    print(f"{args.messages * args.subscribers} deliveries, the slowest in {longest * 1000:.0f} ms")


if __name__ == "__main__":
    main()

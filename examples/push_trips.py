"""Push three trips to an edge with pyzmq.

    fogline edge ... --input trips=tcp://127.0.0.1:7500
    python examples/push_trips.py tcp://127.0.0.1:7500

For an edge that runs with --keys, add this client's secret key and the edge's public key:

    python examples/push_trips.py tcp://127.0.0.1:7500 \\
        --curve site/replay/keys/replay.key site/replay/keys/upstream/edge-1.pub
"""

import argparse
from pathlib import Path

import zmq

TRIPS = [
    {"dropoff_time": "2025-03-01 08:01:00", "pickup_zone": 74, "fare": 12.5, "total": 16.0},
    {"dropoff_time": "2025-03-01 08:07:30", "pickup_zone": 74, "fare": 7.0, "total": 9.5},
    {"dropoff_time": "2025-03-01 08:20:00", "pickup_zone": 41, "fare": 31.0, "total": 208.25},
]


def main() -> None:
    parser = argparse.ArgumentParser(description="Push three trips to an edge.")
    parser.add_argument("endpoint")
    parser.add_argument("--curve", nargs=2, type=Path, metavar=("SECRET.key", "EDGE.pub"))
    args = parser.parse_args()

    # Leaving the block waits until the queued messages have been sent.
    with zmq.Context() as context, context.socket(zmq.PUSH) as socket:
        if args.curve:
            secret, edge = (path.read_bytes().strip() for path in args.curve)
            socket.curve_secretkey = secret
            socket.curve_publickey = zmq.curve_public(secret)
            socket.curve_serverkey = edge
        socket.connect(args.endpoint)
        for trip in TRIPS:
            socket.send_json(trip)


if __name__ == "__main__":
    main()

"""Made-up traffic for the fleet that `start_fleet` runs."""

import json
import queue
import threading
import time
from pathlib import Path
from typing import Any, Self

import zmq

INTERVAL_SECONDS = 0.05


class Sensors:
    """A room's readings for each edge, and on request messages on the topic `hot`."""

    def __init__(self) -> None:
        self.is_reading = True
        self.is_publishing = False
        self._extras: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._send)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def send(self, **reading: object) -> None:
        """To the first edge."""
        self._extras.put(reading)

    def _send(self) -> None:
        endpoints, context = json.loads(Path("endpoints.json").read_text()), zmq.Context()

        def connect(kind: int, endpoint: str) -> zmq.Socket[bytes]:
            socket: zmq.Socket[bytes] = context.socket(kind)
            socket.sndhwm = 0
            socket.connect(endpoint)
            return socket

        edges = [connect(zmq.PUSH, endpoint) for endpoint in endpoints["inputs"]]
        publisher = connect(zmq.PUB, endpoints["publish"])
        subscriber = connect(zmq.SUB, endpoints["subscribe"])
        subscriber.subscribe("hot")
        while not self._stop.wait(INTERVAL_SECONDS):
            now = time.time()
            for index, edge in enumerate(edges if self.is_reading else []):
                room, celsius = ["cellar", "kitchen"][index], 4 + index * 10 + int(now) % 3
                edge.send_json({"taken": int(now * 1000), "room": room, "celsius": celsius})
            while not self._extras.empty():
                edges[0].send_json(self._extras.get())
            if self.is_publishing:
                publisher.send_multipart([b"hot", b"hello"])
            while subscriber.poll(0):
                subscriber.recv_multipart()
        context.destroy(linger=0)

"""Publishes numbered messages as fast as a fog takes them: ENDPOINT COUNT HEARTBEAT_MS SETTLE."""

import sys
import time

import zmq

endpoint = sys.argv[1]
count, heartbeat, settle = map(int, sys.argv[2:])
with zmq.Context() as context, context.socket(zmq.XPUB) as socket:
    socket.xpub_nodrop = 1
    socket.heartbeat_ivl = heartbeat
    socket.heartbeat_timeout = heartbeat
    socket.connect(endpoint)
    socket.recv()
    time.sleep(settle)
    for number in range(count):
        socket.send_multipart([b"slow", f"{number:<1000}".encode()])
    if heartbeat:
        sys.stdin.read()

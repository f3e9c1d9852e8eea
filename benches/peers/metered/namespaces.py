"""Two network namespaces joined by a veth pair, whose bytes the kernel counts. Needs root."""

import ctypes
import os
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

CLONE_NEWNET = 0x40000000
ETHERNET_HEADER_BYTES = 14
DEVICE = "uplink"
CLOUD_ADDRESS, SITE_ADDRESS = "192.0.2.1", "192.0.2.2"


def ip(words: str) -> None:
    subprocess.run(["ip", *words.split()], check=True)


def set_namespace(file: BinaryIO) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def inside(namespace: str) -> Iterator[None]:
    """For this thread, and for the sockets and processes that it makes meanwhile."""
    own, other = Path("/proc/thread-self/ns/net"), Path("/run/netns", namespace)
    with own.open("rb") as before, other.open("rb") as after:
        set_namespace(after)
        try:
            yield
        finally:
            set_namespace(before)


@dataclass(frozen=True)
class Count:
    """Bytes of IP packets, headers included."""

    up: int
    down: int

    @property
    def both(self) -> int:
        return self.up + self.down


class Link(ExitStack):
    """Nothing else is reachable from either side. Leaving the `with` block removes both."""

    def __init__(self) -> None:
        super().__init__()
        name = f"fogline-bench-{uuid.uuid4().hex[:8]}"
        self.cloud, self.site = f"{name}-cloud", f"{name}-site"
        for side in (self.cloud, self.site):
            ip(f"netns add {side}")
            self.callback(ip, f"netns delete {side}")
        ip(f"-n {self.cloud} link add {DEVICE} type veth peer name {DEVICE} netns {self.site}")
        for side, address in ((self.cloud, CLOUD_ADDRESS), (self.site, SITE_ADDRESS)):
            device = f"-n {side} link set {DEVICE}"
            # A mobile link has no ARP or neighbour discovery. Without ARP, both ends need one MAC.
            ip(f"{device} arp off address 02:00:00:00:00:01 addrgenmode none")
            # Segmentation offload would pass many packets under one header.
            ip(f"{device} gso_max_segs 1 up")
            ip(f"-n {side} address add {address}/24 dev {DEVICE}")
            ip(f"-n {side} link set lo up")

    def count(self) -> Count:
        with inside(self.site):
            table = Path("/proc/thread-self/net/dev").read_text()
        fields = [int(field) for field in table.split(f"{DEVICE}:")[1].split()[:10]]
        down, up = (fields[n] - ETHERNET_HEADER_BYTES * fields[n + 1] for n in (0, 8))
        return Count(up, down)

    @contextmanager
    def outage(self) -> Iterator[None]:
        """What the site sends is counted, and then dropped without an answer."""
        ip(f"-n {self.cloud} address delete {CLOUD_ADDRESS}/24 dev {DEVICE}")
        yield
        ip(f"-n {self.cloud} address add {CLOUD_ADDRESS}/24 dev {DEVICE}")

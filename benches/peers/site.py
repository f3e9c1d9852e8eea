"""Real Fogline nodes on loopback, with CURVE keys and default durability."""

import json
import shutil
import subprocess
import tempfile
import urllib.request
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import zmq

from .bench import Bench
from .process import Process, endpoint, free_port, wait_for

CLIENT = "replay"


def call(api: str, path: str, body: object = None) -> Any:  # noqa: ANN401
    data = None if body is None else json.dumps(body).encode()
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"http://{api}/api/v1/{path}", data, headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
        return json.load(answer)


class Site(ExitStack):
    """Edge `n` talks to fog `n`. Leaving the `with` block ends every node."""

    def __init__(self, bench: Bench, fogs: int = 1, keys: bool = True) -> None:
        super().__init__()
        self.binary, self.keys = bench.binary, keys
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(dir=bench.work)))
        self.out = self.folder / "out"
        self.nodes: dict[str, Process] = {}
        self._uplink, self._api = endpoint(free_port()), f"127.0.0.1:{free_port()}"
        self._fogs: dict[int, str] = {}
        names = [f"--{role}={role}-{n}" for role in ("fog", "edge") for n in range(fogs)]
        subprocess.run([self.binary, "init", self.folder, *names], check=True, capture_output=True)
        shutil.copy(self._key(CLIENT, "pub"), self.folder / "cloud/keys/accept")

    def _key(self, name: str, kind: str) -> Path:
        return self.folder / name / "keys" / f"{name}.{kind}"

    def start(self, name: str, *words: str | Path) -> Process:
        command = [self.binary, *words, *([f"--keys={name}/keys"] if self.keys else [])]
        self.nodes[name] = self.enter_context(Process(command, self.folder / f"{name}.log"))
        return self.nodes[name]

    def cloud(self, job: str, *flags: str) -> Process:
        (self.folder / "job.sql").write_text(job)
        places = ["--data-dir=cloud/data", "--out=out", f"--listen={self._uplink}"]
        return self.start("cloud", "cloud", "--job=job.sql", f"--http={self._api}", *places, *flags)

    def fog(self, number: int, *flags: str) -> Process:
        name, self._fogs[number] = f"fog-{number}", endpoint(free_port())
        places = [f"--cloud={self._uplink}", f"--listen={self._fogs[number]}"]
        fog = self.start(name, "fog", f"--name={name}", *places, *flags)
        # Until it is listening, its port could be handed to the next node.
        self.wait_for_status("fogs", name)
        return fog

    def edge(self, number: int, source: str | Path, *flags: str) -> Process:
        """`source` feeds the table `trips`."""
        name = f"edge-{number}"
        # It would try the key of each fog in turn.
        for key in (self.folder / name / "keys/upstream").iterdir():
            if key.stem != f"fog-{number}":
                key.unlink()
        places = [f"--fog={self._fogs[number]}", f"--data-dir={name}/data"]
        return self.start(
            name, "edge", f"--name={name}", f"--input=trips={source}", *places, *flags
        )

    def site(self, name: str, *flags: str) -> Process:
        """A fog with inputs of its own, which are among the `flags`."""
        places = [f"--cloud={self._uplink}", f"--data-dir={name}/data"]
        return self.start(name, "fog", f"--name={name}", *places, *flags)

    def call(self, path: str, body: object = None) -> Any:  # noqa: ANN401
        return call(self._api, path, body)

    def wait_for_status(self, part: str, name: str) -> None:
        """Until the cloud lists this fog or edge."""

        def is_listed() -> bool:
            self.check()
            try:
                return any(node["name"] == name for node in self.call("status")[part])
            except OSError:
                return False

        wait_for(f"{name} has joined", is_listed)

    def wait_until_done(self) -> None:
        """Until every edge has ended, which it does once the cloud has written all of its rows."""
        edges = [node for name, node in self.nodes.items() if name.startswith("edge")]
        wait_for("the edges end", lambda: self.check() and all(e.has_ended() for e in edges))
        wait_for("all is written", lambda: self.call("status")["done"])

    def stop_cloud(self) -> None:
        """It writes every result that is final."""
        self.nodes["cloud"].child.terminate()
        self.nodes["cloud"].wait()

    def check(self) -> bool:
        """Raises if a node has failed."""
        for node in self.nodes.values():
            node.has_ended()
        return True

    def uplink_bytes(self) -> int:
        return sum(fog["uplink_bytes"] for fog in self.call("status")["fogs"])

    def connect(self, kind: int, node: str, address: str) -> zmq.Socket[bytes]:
        """A client's socket, to one that `node` binds."""
        socket: zmq.Socket[bytes] = self.enter_context(zmq.Context.instance().socket(kind))
        socket.linger = 0
        socket.curve_secretkey = self._key(CLIENT, "key").read_bytes().strip()
        socket.curve_publickey = self._key(CLIENT, "pub").read_bytes().strip()
        socket.curve_serverkey = self._key(node, "pub").read_bytes().strip()
        socket.connect(address)
        return socket

    def bind(self, kind: int, address: str) -> zmq.Socket[bytes]:
        """A client's socket, to which the cloud connects."""
        (upstream := self.folder / "cloud/keys/upstream").mkdir(exist_ok=True)
        shutil.copy(self._key(CLIENT, "pub"), upstream)
        socket: zmq.Socket[bytes] = self.enter_context(zmq.Context.instance().socket(kind))
        socket.linger, socket.curve_server = 0, True
        socket.curve_secretkey = self._key(CLIENT, "key").read_bytes().strip()
        socket.bind(address)
        return socket

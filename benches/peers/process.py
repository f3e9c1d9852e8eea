"""Child processes, and what they have used."""

import os
import select
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Self, TypeVar

Found = TypeVar("Found")

# Only bounds a run that has gone wrong.
PATIENCE_SECONDS = 600


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def endpoint(port: int) -> str:
    return f"tcp://127.0.0.1:{port}"


def connect(port: int) -> socket.socket | None:
    try:
        return socket.create_connection(("127.0.0.1", port))
    except ConnectionRefusedError:
        return None


def program(name: str) -> str:
    """Debian puts servers where only root looks."""
    return shutil.which(name) or f"/usr/sbin/{name}"


def wait_for(what: str, probe: Callable[[], Found | None], pause: float = 0.02) -> Found:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(pause)
    return found


@contextmanager
def on_cores(cores: slice) -> Iterator[None]:
    """Keeps this process, and those that it starts meanwhile, to that part of its cores."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[cores])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


class Process:
    """Leaving the `with` block kills it."""

    def __init__(self, command: Sequence[str | Path], log: Path, piped: bool = False) -> None:
        self.log = log
        self._final_cpu: float | None = None
        with log.open("wb") as file:
            self.child = subprocess.Popen(
                command,
                cwd=log.parent,
                stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
                stdout=subprocess.PIPE if piped else file,
                stderr=file,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.child.kill()
        self.child.wait()

    def has_ended(self) -> bool:
        """Raises if it has failed."""
        if self._final_cpu is None:
            pid, status, usage = os.wait4(self.child.pid, os.WNOHANG)
            if pid == 0:
                return False
            self.child.returncode = os.waitstatus_to_exitcode(status)
            self._final_cpu = usage.ru_utime + usage.ru_stime
        if self.child.returncode != 0:
            raise RuntimeError(f"{self.log.stem} failed:\n{self.log.read_text()[-3000:]}")
        return True

    def wait(self) -> None:
        wait_for(f"{self.log.stem} ends", self.has_ended)

    def cpu_seconds(self) -> float:
        """User and system time of all its threads, past and present."""
        if self.has_ended() and self._final_cpu is not None:
            return self._final_cpu
        # Linux's id for a process's CPU clock, which counts nanoseconds where /proc counts ticks.
        return time.clock_gettime((~self.child.pid << 3) | 2)

    def peak_megabytes(self) -> float:
        """Resident, code included. Zero once it has ended.

        `wait4` also tells a peak, but one that starts from this interpreter's.
        """
        lines = Path(f"/proc/{self.child.pid}/status").read_text().splitlines()
        peaks = (int(line.split()[1]) for line in lines if line.startswith("VmHWM"))
        return next(peaks, 0) * 1024 / 1e6

    def written_bytes(self) -> int:
        """What it has had the kernel write to a disk, in whole pages."""
        lines = Path(f"/proc/{self.child.pid}/io").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("write_bytes"))

    def watch_peak_megabytes(self) -> float:
        """Waits for its end."""
        peak = 0.0
        while not self.has_ended():
            peak = max(peak, self.peak_megabytes())
            time.sleep(0.005)
        return peak


@dataclass(frozen=True)
class Usage:
    cpu_seconds: float
    wall_seconds: float


def usage_of(command: Sequence[str | Path], log: Path) -> Usage:
    start = time.perf_counter()
    with Process(command, log) as process:
        # Polling would be late, and would take CPU from it.
        with open(os.pidfd_open(process.child.pid), "rb", buffering=0) as ending:
            select.select([ending], [], [], PATIENCE_SECONDS)
        wall_seconds = time.perf_counter() - start
        process.wait()
        return Usage(process.cpu_seconds(), wall_seconds)


def cpu_seconds_of(command: Sequence[str | Path], log: Path) -> float:
    return usage_of(command, log).cpu_seconds

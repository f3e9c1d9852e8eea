"""What a carrier would bill, at real speed and with keys, by the kernel's count."""

from concurrent.futures import ThreadPoolExecutor

from ..bench import Bench
from . import faults, sparse


def tables(bench: Bench) -> str:
    # Each site has a link of its own, and mostly sleeps.
    with ThreadPoolExecutor() as pool:
        return "\n".join(pool.map(lambda part: part(bench), (sparse.table, faults.table)))

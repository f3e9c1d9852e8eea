"""What every measure is given, and what it gives back."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Bench:
    binary: Path
    shared: Path
    flink: Path
    # Kept from one measure to the next, and on the disk whose syncs are to be measured.
    work: Path
    # Under 1 for a trial of the harness itself, whose figures are not for the docs.
    scale: float

    def scaled(self, amount: int) -> int:
        return max(1, round(amount * self.scale))


@dataclass(frozen=True)
class Row:
    measure: str
    ours: str
    beside: str = ""
    ratio: str = ""
    note: str = ""


def compared(measure: str, ours: float, peer: str, theirs: float) -> Row:
    """Fogline's rate, a peer's, and the first over the second."""
    return Row(measure, rounded(ours), f"{peer}: {rounded(theirs)}", times(ours / theirs))


def times(ratio: float) -> str:
    return f"{ratio:.3g} times"


def rounded(rate: float) -> str:
    return f"{float(f'{rate:.3g}'):,.0f}"

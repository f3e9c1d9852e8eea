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
    beside: str
    target: str
    # `None` if there is no target.
    met: bool | None


def at_least(measure: str, ours: float, peer: str, theirs: float, times: float | None) -> Row:
    """For rates, of which more is better."""
    ratio = ours / theirs
    return Row(
        measure,
        rounded(ours),
        f"{peer}: {rounded(theirs)}",
        f"{ratio:.3g} times; " + (f"{times:g} wanted" if times else "no target"),
        ratio >= times if times else None,
    )


def at_most(measure: str, ours: float, limit: float, unit: str, beside: str = "") -> Row:
    return Row(measure, f"{ours:.3g}{unit}", beside, f"{limit:.3g}{unit} at most", ours <= limit)


def rounded(rate: float) -> str:
    return f"{float(f'{rate:.3g}'):,.0f}"

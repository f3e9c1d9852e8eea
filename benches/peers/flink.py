"""Runs Flink SQL on the jars of the `apache-flink-libraries` wheel."""

import subprocess
from pathlib import Path

from .bench import Bench


def command(bench: Bench, program: str, *words: str | Path) -> list[str | Path]:
    """`program` is `RunSql`, `Restores` or `Timed`."""
    jars, classes = f"{bench.flink}/pyflink/lib/*", bench.work / "classes"
    here = Path(__file__).parent
    sources = [here / "Restores.java", here / "Timed.java", here / "../../examples/RunSql.java"]
    if not (classes / f"{program}.class").exists():
        lints = ["-Xlint:all,-classfile,-path,-try", "-Werror", "-proc:none"]
        subprocess.run(["javac", *lints, "-cp", jars, "-d", classes, *sources], check=True)
    opens = [f"--add-opens=java.base/java.{part}=ALL-UNNAMED" for part in ("lang", "util")]
    return ["java", *opens, "-cp", f"{classes}:{jars}", program, *words]

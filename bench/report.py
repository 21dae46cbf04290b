"""The results, as Markdown."""

import os
import platform
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import median

from processes import Cost

MIB = 2**20
HEAD = ["| Measure | Median | Range | Target | Result |", "| --- | ---: | ---: | --- | --- |"]

# The cost of each step of one run.
Run = dict[str, Cost]


@dataclass(frozen=True)
class Row:
    name: str
    values: Sequence[float]
    unit: str
    under: float | None = None
    at_least: float | None = None
    at_most: float | None = None

    def number(self, value: float) -> str:
        return f"{value:,.2f}" if self.unit in ("s", "ms", "times", "%") else f"{value:,.0f}"

    def judge(self) -> tuple[str, bool] | None:
        """The target, and whether it is met."""
        # One run over the limit on memory is one too many, while a slow run may be the machine's doing.
        judged = max(self.values) if self.unit in ("MiB", "MB") else median(self.values)
        if self.under is not None:
            return f"under {self.under:,} {self.unit}", judged < self.under
        if self.at_most is not None:
            return f"at most {self.at_most:,.4g} {self.unit}", judged <= self.at_most
        if self.at_least is not None:
            return f"at least {self.at_least:,}", judged >= self.at_least
        return None

    def __str__(self) -> str:
        middle, low, high = median(self.values), min(self.values), max(self.values)
        target = verdict = ""
        if judged := self.judge():
            target, verdict = judged[0], "met" if judged[1] else "**missed**"
        spread = f"{self.number(low)} to {self.number(high)}" if len(self.values) > 1 else ""
        return f"| {self.name} | {self.number(middle)} {self.unit} | {spread} | {target} | {verdict} |"


def table(years: int, flights: int, runs: Sequence[Run]) -> str:
    def seconds(*steps: str) -> list[float]:
        return [sum(run[step].seconds for step in steps) for run in runs]

    def memory(name: str, step: str, under: int | None = 1024) -> Row:
        return Row(f"Peak memory: {name}", [run[step].peak_bytes / MIB for run in runs], "MiB", under)

    rows = [
        Row("Ingest, then query", seconds("ingest", "query"), "s", under=3 if years == 1 else None),
        Row("`ingest` alone", seconds("ingest"), "s"),
        Row("`sql` alone, folding the whole log", seconds("query"), "s"),
        Row("DuckDB: load, then query", seconds("duckdb"), "s"),
        Row("Log into links", [flights / each for each in seconds("links")], "flights/s", at_least=500_000),
        Row("First recompute", seconds("first"), "s", under=10 if years == 1 else None),
        Row("`recompute --full`", seconds("full"), "s"),
        Row("Recompute after one more day", seconds("incremental"), "s"),
        memory("`ingest`", "ingest"),
        memory("`sql`", "query"),
        memory("`up --role speed`", "links"),
        memory("first recompute", "first"),
        memory("`recompute --full`", "full"),
        memory("recompute after one more day", "incremental"),
        memory("DuckDB", "duckdb", under=None),
    ]
    title = f"### {count(years, 'year')}: {flights:,} flights, {count(len(runs), 'run')}"
    return "\n".join([title, "", *HEAD, *map(str, rows)])


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def machine(binary: Path) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    processor = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), None)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    brackish = subprocess.run([binary, "--version"], capture_output=True, text=True, check=True).stdout.strip()
    return (
        f"{brackish} and DuckDB {version('duckdb')}, on {count(cores, 'core')} of {processor or platform.machine()} "
        f"with {memory:.1f} GiB of memory, {platform.system()} {platform.release()}. "
        f"Load average at the start: {os.getloadavg()[0]:.1f}."
    )

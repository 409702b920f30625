"""Makes inputs, times whole commands and prints tables, for the analyzer's benchmarks."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / "fixtures" / "bin"
Command = Sequence[str | Path]
Row = dict[str, str | float | None]


@cache
def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="gmpscope-bench-")


def scratch(name: str) -> Path:
    return Path(scratch_folder().name) / name


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


@cache
def gmpscope() -> str:
    if "GMPSCOPE" in os.environ:
        return os.environ["GMPSCOPE"]
    build = ["cargo", "build", "--release", "-p", "gmpscope", "--message-format=json"]
    artifacts = map(json.loads, output_of(*build, "--manifest-path", ROOT / "Cargo.toml").splitlines())
    return next(str(each["executable"]) for each in artifacts if each.get("executable"))


@cache
def recording(arguments: str, godebug: str = "") -> Path:
    """A fresh trace of `RELEASE SCENARIO FLAGS...`, as fixtures/bin/record takes them."""
    release, scenario, *flags = arguments.split()
    path = scratch(arguments.replace(" ", "") + godebug + ".trace")
    print(f"recording {arguments}", file=sys.stderr)
    command: Command = [TOOLS / "record", release, scenario, path, *flags]
    subprocess.run(command, check=True, env={**os.environ, "GODEBUG": godebug})
    # Write-back would compete with whatever is timed next.
    os.sync()
    return path


@dataclass
class Cost:
    """The median of several runs. `spread` is their range as a share of it."""

    seconds: float
    megabytes: float
    spread: float


def run_once(command: Command, stdin: Path | None = None) -> tuple[float, float]:
    """Wall time and peak resident memory. A command that fails ends the benchmark."""
    # A child's peak starts from its parent's, so the small `time` program stands between.
    peak = scratch("peak")
    timed: Command = ["/usr/bin/time", "-f", "%M", "-o", peak, *command]
    feeder = subprocess.Popen(["cat", stdin], stdout=subprocess.PIPE) if stdin else None
    start = time.perf_counter()
    done = subprocess.run(
        timed,
        stdin=feeder.stdout if feeder else subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        check=False,
    )
    seconds = time.perf_counter() - start
    if feeder:
        feeder.communicate()
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} exited with {done.returncode}:\n{done.stderr.decode()}")
    return seconds, int(peak.read_text()) * 1024 / 1e6


def interleave(commands: Sequence[Command], runs: int) -> list[Cost]:
    """Runs the commands in turn, `runs` times over, so that drift touches all alike."""
    rounds = [[run_once(command) for command in commands] for _ in range(runs)]
    costs = []
    for samples in zip(*rounds, strict=True):
        times, peaks = zip(*samples, strict=True)
        median = statistics.median(times)
        costs.append(Cost(median, statistics.median(peaks), (max(times) - min(times)) / median))
    return costs


def print_table(title: str, rows: Sequence[Row]) -> None:
    def show(value: str | float | None) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        return "" if value is None else str(value)

    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, *([show(row.get(column)) for column in columns] for row in rows)]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for line in lines:
        print("|", " | ".join(map(str.ljust, line, widths)), "|", flush=True)


def main(description: str | None, parts: dict[str, Callable[[], Iterable[Row]]]) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of: {', '.join(parts)}")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    gmpscope()
    results = {}
    for name in arguments.parts or parts:
        results[name] = list(parts[name]())
        if not arguments.json:
            print_table(parts[name].__doc__ or name, results[name])
    if arguments.json:
        print(json.dumps(results))

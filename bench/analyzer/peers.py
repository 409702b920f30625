"""Times the analyzer beside Go's own reader and `go tool trace`, on fresh recordings."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import (
    ROOT,
    TOOLS,
    Command,
    Row,
    gmpscope,
    interleave,
    main,
    output_of,
    recording,
    scratch,
)

SERVICE = "1.26 service -for 12s"
PINGPONG = "1.26 pingpong -for 1s -procs 2"
SPAWN = "1.26 spawn -for 1s"
CROWD = "1.26 parked -n 600000"
TRACES = [
    SERVICE,
    PINGPONG,
    SPAWN,
    "1.26 parked -n 200000",
    CROWD,
    "1.26 hogs -for 3s",
    "1.26 leaks -for 3s",
    "1.25 service -for 3s -procs 2 -seed 2",
    "1.23 service -for 3s -procs 64 -seed 3",
    "1.22 pingpong -for 1s -procs 4",
    "1.21 service -for 4s",
]
# Cases of the runtime's benchmark, and how many operations.
OWN_TRACES = [("pingpong", 1_500_000), ("spawn", 2_000_000)]


def own_recording(case: str, operations: int) -> Path:
    path = scratch(f"ours-{case}.trace")
    output_of(ROOT / "bench/runtime/run", "--build-only", "--without", "go", "--without", "tokio", case)
    output_of(ROOT / "target/bench-runtime/release/ours", case, str(operations), path)
    return path


def megabytes(path: Path) -> float:
    return path.stat().st_size / 1e6


def reader() -> Iterator[Row]:
    """Times as fast as Go's reader alone (`reference -count`); medians of 5"""
    traces = {name: recording(name) for name in TRACES}
    traces |= {f"ours, {case}": own_recording(case, n) for case, n in OWN_TRACES}
    # It installs itself on first use.
    output_of(TOOLS / "reference", "-count", traces[PINGPONG])
    for name, trace in traces.items():
        ours = {"check": "", "summary": "", "perfetto": "-o -"}
        if name == SERVICE:
            ours["perfetto --full"] = "-o -"
        commands: list[Command] = [
            [gmpscope(), *f"{each} {flags}".split(), trace] for each, flags in ours.items()
        ]
        peer, *costs = interleave([[TOOLS / "reference", "-count", trace], *commands], 5)
        yield {
            "trace": name,
            "MB": megabytes(trace),
            "Go, s": peer.seconds,
            "Go, MB": peer.megabytes,
            **{each: peer.seconds / cost.seconds for each, cost in zip(ours, costs, strict=True)},
            "summary, s": costs[1].seconds,
            "summary, MB": costs[1].megabytes,
            "widest spread": f"{max(cost.spread for cost in [peer, *costs]):.0%}",
        }


def profile() -> Iterator[Row]:
    """`flame --kind sched --format pprof` (median of 5) against `go tool trace -pprof=sched` (one run)"""
    tool = output_of(output_of(TOOLS / "go-sdk", "1.26"), "tool", "-n", "trace")
    # Go needs a hundred times the trace's size in memory, which for SERVICE can be more than 24 GB.
    for name in ["1.26 service -for 5s", PINGPONG, SPAWN, CROWD]:
        trace = recording(name)
        [ours] = interleave([[gmpscope(), "flame", trace, "--kind", "sched", "--format", "pprof"]], 5)
        [peer] = interleave([[tool, "-pprof=sched", trace]], 1)
        yield {
            "trace": name,
            "MB": megabytes(trace),
            "Go, s": peer.seconds,
            "ours, s": ours.seconds,
            "times as fast": peer.seconds / ours.seconds,
            "Go, MB": peer.megabytes,
            "ours, MB": ours.megabytes,
            "times as small": peer.megabytes / ours.megabytes,
            "our spread": f"{ours.spread:.0%}",
        }


def growth() -> Iterator[Row]:
    """The service recorded for 120 s against 12 s; medians of 3"""
    short, long = recording(SERVICE), recording("1.26 service -for 120s")
    for each in ["check", "summary"]:
        small, large = interleave([[gmpscope(), each, short], [gmpscope(), each, long]], 3)
        yield {
            "command": each,
            "times the bytes": megabytes(long) / megabytes(short),
            "times the time": large.seconds / small.seconds,
            "12 s, MB": small.megabytes,
            "120 s, MB": large.megabytes,
        }
    long.unlink()


def dump() -> Iterator[Row]:
    """`leaks` on a dump of a million goroutines; median of 3"""
    path = scratch("dump.txt")
    with path.open("wb") as out:
        subprocess.run([ROOT / "bench" / "big-dump"], stdout=out, check=True)
    [cost] = interleave([[gmpscope(), "leaks", path]], 3)
    yield {
        "MB": megabytes(path),
        "s": cost.seconds,
        "resident MB": cost.megabytes,
        "spread": f"{cost.spread:.0%}",
    }
    path.unlink()


main(__doc__, {part.__name__: part for part in [reader, profile, growth, dump]})

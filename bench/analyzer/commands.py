"""Times every command on inputs of every shape, as text and JSON, from a file, gzip and a pipe."""

import gzip
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import Command, Row, gmpscope, interleave, main, recording, run_once, scratch

# A command's name and flags. INPUT is the trace, and OUT a place to write.
VIEWS = [
    "check INPUT",
    "summary INPUT",
    "goroutines INPUT",
    "timeline INPUT --goroutine 1",
    "schedtrace INPUT",
    "steals INPUT",
    "preemptions INPUT",
    "latency INPUT",
    "gc INPUT",
    "tasks INPUT",
    "regions INPUT",
    "why INPUT",
    "leaks INPUT",
    "diff INPUT FILE",
    "flame INPUT --kind wall",
    "events INPUT",
]
FILES = [
    "perfetto INPUT -o OUT",
    "report INPUT -o OUT",
    "cut INPUT --to 10ms -o OUT",
    "export INPUT -o OUT",
]


def command(template: str, source: str | Path, trace: Path) -> Command:
    places = {"INPUT": source, "FILE": trace, "OUT": scratch(template.split()[0])}
    return [gmpscope(), *(places.get(word, word) for word in template.split())]


def part(title: str, arguments: str, godebug: str = "") -> Callable[[], Iterator[Row]]:
    def rows() -> Iterator[Row]:
        trace, packed = recording(arguments, godebug), scratch("packed")
        with trace.open("rb") as plain, gzip.open(packed, "wb", compresslevel=1) as out:
            shutil.copyfileobj(plain, out)
        size = trace.stat().st_size
        is_small = size < 2e6
        yield {"command": f"({size / 1e6:.1f} MB)"}
        for template in VIEWS + FILES:
            plain_command = command(template, trace, trace)
            [text] = interleave([plain_command], 5 if is_small else 1)
            row: Row = {"command": template.split()[0], "text, s": text.seconds, "MB": text.megabytes}
            if template in VIEWS:
                row["JSON, s"], row["JSON, MB"] = run_once([*plain_command, "--json"])
            # Unpacking and spooling come before any command, so on large inputs one stands for all.
            if is_small or template == "summary INPUT":
                row["gzip, s"], _ = run_once(command(template, packed, trace))
                row["pipe, s"], _ = run_once(command(template, "-", trace), stdin=trace)
            yield row
        shutil.rmtree(scratch("export"))
        trace.unlink()

    rows.__doc__ = f"{title} ({arguments})"
    return rows


main(
    __doc__,
    {
        "small": part("A trace of about 1 MB", "1.26 service -for 40ms"),
        "short": part("Over a million short goroutines", "1.26 spawn -for 1s"),
        "parked": part("200,000 parked goroutines", "1.26 parked -n 200000"),
        "procs": part("64 Ps", "1.26 service -for 2s -procs 64"),
        "generation": part(
            "One generation, as long as Go allows",
            "1.26 pingpong -for 2s -procs 2",
            "traceadvanceperiod=2147483647",
        ),
        "large": part("A busy server, about 1 GB", "1.26 service -for 90s"),
    },
)

//! Why an input is damaged or is no trace, in the user's terms, and how to get a good one.

use std::fmt;

use gmpscope_wire::Version;

use crate::decode::{Stray, is_text};
use crate::source::excerpt;

/// How to record a trace, for someone who brought something else.
pub const HOW_TO_RECORD: &str = "Record one with `gmpscope record http://localhost:6060 -o DIR` \
     (the program imports net/http/pprof), with `go test -trace trace.out`, or between \
     runtime/trace's Start and Stop";

/// What happened to a trace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// There is a header and nothing else.
    HeaderOnly,
    /// No event was ever flushed.
    NeverStopped,
    /// It ends between two batches of an unfinished generation.
    Killed,
    /// It ends inside a batch.
    CutShort,
    /// The download or the archive broke off, for this reason.
    BrokeOff(String),
    /// Text stands between or inside batches.
    LogLine(String),
    /// Text stands before the header.
    Preamble(String),
    /// Bytes that are neither trace nor text.
    Corrupt,
    /// A generation lacks batches, or is missing, although the trace goes on.
    Missing,
    /// Our tracer stopped recording for a while, rather than hold up the program.
    Paused,
    /// The file holds this many traces, and the second starts at this offset.
    Concatenated(usize, u64),
    /// The format is newer than the events that are known.
    Newer(Version),
    /// Events contradict one another.
    Inconsistent,
}

impl Cause {
    pub(crate) fn of_stray(stray: &Stray) -> Self {
        stray.text.clone().map_or(Self::Corrupt, Self::LogLine)
    }

    /// How to get a whole trace next time.
    pub fn advice(&self) -> &'static str {
        match self {
            Self::HeaderOnly | Self::NeverStopped => {
                "Call trace.Stop() and close the file before the program ends: os.Exit and \
                 log.Fatal skip deferred calls"
            }
            Self::Killed => {
                "Go keeps up to a second of events in memory until trace.Stop(). Call it on SIGTERM \
                 too, or record from outside with `gmpscope record URL -o DIR`"
            }
            Self::CutShort => {
                "Copy or download the file again once the recording has ended, and check that the \
                 disk had room"
            }
            Self::BrokeOff(_) => {
                "Copy or fetch it again. If a proxy ends long requests, ask for fewer --seconds"
            }
            Self::LogLine(_) | Self::Preamble(_) => {
                "Give the trace a file of its own: not standard output, nor anything that the \
                 program logs to"
            }
            Self::Corrupt | Self::Missing => "Copy the file again as binary, and compare checksums",
            Self::Concatenated(..) => {
                "Choose one with --part N, and open the file with os.Create rather than O_APPEND"
            }
            Self::Paused => "Record to a faster disk, with room to spare",
            Self::Newer(_) => "Upgrade gmpscope",
            Self::Inconsistent => {
                "Compare the file's checksum with the original's. If they agree, record again: \
                 the program may have written two traces to one file at once"
            }
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HeaderOnly => {
                f.write_str("there is only a header: the program ended as soon as tracing began")
            }
            Self::NeverStopped => f.write_str(
                "tracing was never stopped, so the events stayed in the program's memory",
            ),
            Self::Killed => {
                f.write_str("the program was killed, or exited without stopping the trace")
            }
            Self::CutShort => f.write_str("the trace was cut short"),
            Self::BrokeOff(why) => write!(f, "the trace was cut short: {why}"),
            Self::LogLine(text) => write!(f, "a log line was written into the trace: \"{text}\""),
            Self::Preamble(text) => write!(f, "other output stands before the trace: \"{text}\""),
            Self::Corrupt => f.write_str("some bytes are corrupt"),
            Self::Paused => {
                f.write_str("recording paused for a while, because the disk was slow or full")
            }
            Self::Missing => f.write_str("part of the trace is missing"),
            Self::Concatenated(count, second) => {
                let count = if *count == 2 { "two".into() } else { count.to_string() };
                write!(
                    f,
                    "the file holds {count} traces, and the second starts at byte {second}; "
                )?;
                f.write_str("the first is shown (choose with --part N)")
            }
            Self::Newer(version) => write!(
                f,
                "this trace is from Go {version}, and gmpscope knows the formats up to Go {}",
                Version::NEWEST
            ),
            Self::Inconsistent => f.write_str("events contradict one another"),
        }
    }
}

/// What something that has no trace header is, from its first bytes. It completes "this is …".
pub fn identify(head: &[u8]) -> String {
    let has = |text: &str| memchr::memmem::find(head, text.as_bytes()).is_some();
    let starts = |magic: &[u8]| head.starts_with(magic);
    let is_text = is_text(&head[..head.len().min(64)]) || head.is_ascii() && !head.contains(&0);
    let known = match () {
        _ if head.is_empty() => "an empty file: nothing was written, or the download failed",
        _ if starts(b"go 1.") && head.len() < Version::HEADER_LEN || b"go 1.".starts_with(head) => {
            "a trace that was cut short inside its header"
        }
        _ if starts(b"\xff\xfeg\0o\0 \x001\0") => {
            "a trace that PowerShell's `>` turned into UTF-16 text, which cannot be undone. \
             Download it with `curl.exe -o FILE`"
        }
        _ if starts(b"Z28gMS4") => "a trace in base64: decode it with `base64 -d`",
        _ if starts(b"PK\x03\x04") => "a zip archive: unpack it first",
        _ if starts(b"\xfd7zXZ") => "compressed with xz: pipe it in through `xz -dc`",
        _ if starts(b"BZh") => "compressed with bzip2: pipe it in through `bzip2 -dc`",
        _ if is_tar(head) => "a tar archive: unpack it first",
        _ if starts(b"\x7fELF") || starts(b"\xcf\xfa\xed\xfe") || starts(b"MZ\x90") => {
            "a program. A trace carries its own symbols, so name the trace alone"
        }
        _ if starts(b"PERFILE2") => "a recording by Linux perf",
        _ if is_text => return identify_text(head),
        _ if has("\x03cpu") && has("\x0bnanoseconds") => {
            "a CPU profile, which `go tool pprof` reads"
        }
        _ if has("\x0binuse_space") => "a heap profile, which `go tool pprof` reads",
        _ if has("\x0bcontentions") => "a block or mutex profile, which `go tool pprof` reads",
        _ if has("2\x09goroutine") || has("2\x0dgoroutineleak") => {
            "a goroutine profile, which `gmpscope leaks` reads"
        }
        _ if head.iter().all(|&byte| byte == 0) => {
            "nothing but zeros: the machine may have crashed"
        }
        _ if starts(b"\xff\xfe") || starts(b"\xfe\xff") => "UTF-16 text",
        _ => "binary data of some other kind",
    };
    known.into()
}

fn identify_text(head: &[u8]) -> String {
    let text = String::from_utf8_lossy(head);
    let first = text.trim_start();
    let known = match () {
        _ if text.contains("goroutine profile: total")
            || text.contains("goroutineleak profile:") =>
        {
            "a goroutine profile, which `gmpscope leaks` reads"
        }
        _ if text.lines().any(|line| line.contains("goroutine ") && line.contains("]:")) => {
            "a goroutine dump, which `gmpscope leaks` reads"
        }
        _ if text.contains("SCHED ") && text.contains("gomaxprocs=") => {
            "a GODEBUG=schedtrace log, which `gmpscope schedtrace` reads"
        }
        _ if text.contains("Types of profiles available") => {
            "the index page of /debug/pprof. The trace is at /debug/pprof/trace?seconds=5"
        }
        _ if first.starts_with("version https://git-lfs") => {
            "a Git LFS pointer: run `git lfs pull`"
        }
        _ if text.contains("\"traceEvents\"") => "a JSON trace, which Perfetto opens as it is",
        _ => {
            let is_refusal = first.starts_with("Could not enable") || first.starts_with("404 page");
            let what = match () {
                _ if is_refusal => "a server's error message",
                _ if first.starts_with('<') => "a web page",
                _ => "text",
            };
            return format!("{what}: \"{}\"", excerpt(head));
        }
    };
    known.into()
}

/// Whether these bytes open a tar archive.
pub(crate) fn is_tar(head: &[u8]) -> bool {
    head.get(257..262) == Some(b"ustar")
}

/// Whether a terminal has put a carriage return before every line feed in this much trace data.
pub(crate) fn passed_through_terminal(head: &[u8]) -> bool {
    let mut feeds = memchr::memchr_iter(b'\n', head);
    feeds.clone().count() >= 8 && feeds.all(|at| head[..at].ends_with(b"\r"))
}

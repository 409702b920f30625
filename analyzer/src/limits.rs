//! Every limit on input, in one place. `docs/inputs.md` lists them for users.
//!
//! The wire format's own limits (batch, string and stack sizes) are in `gmpscope_wire`.

/// Bytes that a compressed input may always unpack to.
pub const UNPACKED_FREELY: u64 = 512 << 20;
/// Beyond that, bytes unpacked for each byte read. Traces reach about 5, dumps about 100.
pub const EXPANSION: u64 = 200;
/// Compression inside compression.
pub const LAYERS: u32 = 3;
/// Bytes of piped, fetched or unpacked input.
pub const SPOOLED: u64 = 256 << 30;
/// How far into a file a trace's header may stand, after a program's own output.
pub const HEADER_SEARCH: u64 = 1 << 20;
/// Files in a folder.
pub const FILES: usize = 100_000;
/// Redirects of one request.
pub const REDIRECTS: u32 = 10;
/// GOMAXPROCS, and Ps in a legacy trace. Go's own limit was 1,024 until it was lifted.
pub const PROCS: u64 = 1 << 14;
/// Faults that are described one by one. Further ones are only counted.
pub const FAULTS: usize = 100;
/// Bytes in one line of a dump. A JSON log holds a whole dump in one, and Go cuts dumps at 64 MiB.
pub const DUMP_LINE: u64 = 256 << 20;
/// Goroutines in the dumps or the profile of one input.
pub const DUMP_GOROUTINES: u64 = 20_000_000;
/// Frames in their distinct stacks.
pub const DUMP_FRAMES: u64 = 5_000_000;
/// Bytes of a binary goroutine profile, unpacked. It counts stacks, so real ones are far smaller.
pub const PROFILE: u64 = 16 << 20;
/// Rebuilt `SCHED` output, in queue lengths and lines of detail.
pub const SCHED_ITEMS: u64 = 20_000_000;
/// How many of those one `SCHED` line itself counts for.
pub const SCHED_SAMPLE_ITEMS: usize = 30;

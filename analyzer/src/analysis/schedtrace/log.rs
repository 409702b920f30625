//! Reads the lines that `GODEBUG=schedtrace=N` prints, out of a log that may hold anything else.
//!
//! Fields are found by name, so every release reads alike; what a release lacks stays unknown. A line
//! may have any prefix (a container's, journald's) and any suffix (the rest of a JSON log record).

use std::io::{self, BufRead, Read};

use super::sample::{GoroutineCounts, Sample};
use crate::Nanos;

/// A longer line is read in pieces. A `SCHED` line for 4,096 Ps is shorter.
const MAX_LINE: u64 = 1 << 20;

/// The samples of a log.
#[derive(Debug, Default)]
pub struct Log {
    /// In the order of the log.
    pub samples: Vec<Sample>,
    /// Lines that begin as `SCHED` lines, but were cut short or mixed with other output.
    pub broken_lines: u64,
}

/// Reads a whole log.
pub fn read(log: impl Read) -> io::Result<Log> {
    let mut log = crate::decode::text(log);
    let mut found = Log::default();
    let mut line = Vec::new();
    // Whether P and G lines belong to the last sample.
    let mut detailed = false;
    while (&mut log).take(MAX_LINE).read_until(b'\n', &mut line)? > 0 {
        let text = String::from_utf8_lossy(&line);
        let mut heads = text
            .match_indices("SCHED ")
            .filter_map(|(at, mark)| head(&text[at + mark.len()..]))
            .peekable();
        if let (None, true, Some(sample)) = (heads.peek(), detailed, found.samples.last_mut()) {
            add_detail(sample, &text);
        }
        for (time, fields) in heads {
            let sample = sample(time, fields);
            detailed = sample.is_some() && field(fields, "gcwaiting").is_some();
            found.broken_lines += u64::from(sample.is_none());
            found.samples.extend(sample);
        }
        line.clear();
    }
    Ok(found)
}

/// Splits `1004ms: gomaxprocs=…` into its time and its fields.
fn head(text: &str) -> Option<(Nanos, &str)> {
    let (millis, rest) = leading_number(text)?;
    let fields = rest.strip_prefix("ms:")?;
    Some((Nanos::millis(millis), fields.split("SCHED ").next()?))
}

fn leading_number(text: &str) -> Option<(u64, &str)> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    Some((text[..text.len() - rest.len()].parse().ok()?, rest))
}

/// The text after ` name=`.
fn field<'a>(fields: &'a str, name: &str) -> Option<&'a str> {
    let named = fields.match_indices(name).filter(|&(at, _)| fields[..at].ends_with(' '));
    named.filter_map(|(at, _)| fields[at + name.len()..].strip_prefix('=')).next()
}

fn number(fields: &str, name: &str) -> Option<u64> {
    Some(leading_number(field(fields, name)?)?.0)
}

fn list(text: &str) -> Option<Vec<u64>> {
    let (inside, _) = text.trim_start().strip_prefix('[')?.split_once(']')?;
    inside.split_whitespace().map(|count| count.parse().ok()).collect()
}

fn sample(time: Nanos, fields: &str) -> Option<Sample> {
    let (runqueue, rest) = leading_number(field(fields, "runqueue")?)?;
    let gomaxprocs = number(fields, "gomaxprocs")?;
    let queues = match field(rest, "gcwaiting") {
        Some(_) => Vec::new(),
        None => list(rest).filter(|queues| queues.len() as u64 == gomaxprocs)?,
    };
    Some(Sample {
        time_ns: time,
        gomaxprocs: Some(gomaxprocs),
        idleprocs: Some(number(fields, "idleprocs")?),
        threads: number(fields, "threads")?,
        spinningthreads: number(fields, "spinningthreads"),
        needspinning: number(fields, "needspinning"),
        idlethreads: number(fields, "idlethreads")?,
        runqueue,
        runnable: queues.iter().fold(runqueue, |sum, &queue| sum.saturating_add(queue)),
        local_queues: queues,
        schedticks: field(fields, "schedticks").and_then(list),
        goroutines: None,
        detail: None,
    })
}

/// Folds in a P or G line of `scheddetail=1`.
fn add_detail(sample: &mut Sample, line: &str) {
    let Some((name, _)) = line.split_once(": status=") else { return };
    match name.trim_end_matches(|c: char| c.is_ascii_digit()).chars().next_back() {
        Some('P') => {
            let Some(queue) = number(line, "runqsize") else { return };
            sample.local_queues.push(queue);
            sample.runnable = sample.runnable.saturating_add(queue);
            if let Some(ticks) = number(line, "schedtick") {
                sample.schedticks.get_or_insert_default().push(ticks);
            }
        }
        Some('G') => {
            const SCAN_BIT: u64 = 0x1000;
            let counts: &mut GoroutineCounts = sample.goroutines.get_or_insert_default();
            match number(line, "status").map(|status| status & !SCAN_BIT) {
                Some(1) => counts.runnable += 1,
                // 8 is a running goroutine whose stack is being moved.
                Some(2 | 8) => counts.running += 1,
                Some(3) => counts.syscall += 1,
                // 9 is suspended for the collector, 10 found to be leaked.
                Some(4 | 9 | 10) => counts.waiting += 1,
                _ => {}
            }
            // Unlike the queue lengths, this sees goroutines in runnext.
            sample.runnable = sample.runnable.max(counts.runnable);
        }
        _ => {}
    }
}

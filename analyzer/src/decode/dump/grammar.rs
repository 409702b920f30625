//! What one line of a dump says. Lines are read from the right, where no log adds anything.

use memchr::{memchr, memmem, memrchr};

use super::Form;

/// `goroutine 7 [chan receive, 3 minutes]:`
#[derive(Debug, PartialEq)]
pub struct Header<'a> {
    /// What a log put before it.
    pub prefix: &'a [u8],
    pub id: u64,
    pub state: &'a [u8],
    pub leaked: bool,
    pub minutes: u32,
    pub locked_to_thread: bool,
}

/// A line that follows a [`Header`].
#[derive(Debug, PartialEq)]
pub enum Line<'a> {
    /// `main.serve(0xc000012345, {0x1, 0x2})`
    Call { function: &'a [u8], args: &'a [u8] },
    /// `created by main.main in goroutine 1`
    CreatedBy { function: &'a [u8], parent: Option<u64> },
    /// `svc/main.go:32 +0x36`. Without the offset, digits may have been cut off.
    Location { file: &'a [u8], line: u32, has_offset: bool },
}

pub fn header(line: &[u8]) -> Option<Header<'_>> {
    // Unwrapping can break a header at the first quote of its labels.
    if !matches!(line.last()?, b':' | b']' | b'{') {
        return None;
    }
    if let Some(header) = header_at(line, 0) {
        return Some(header);
    }
    memmem::find_iter(line, b"goroutine ").take(4).find_map(|at| header_at(line, at))
}

fn header_at(line: &[u8], at: usize) -> Option<Header<'_>> {
    let (id, rest) = leading_number(line[at..].strip_prefix(b"goroutine ")?)?;
    let rest = match rest.strip_prefix(b" [") {
        Some(rest) => rest,
        None if rest.starts_with(b" gp=") => &rest[memchr(b'[', rest)? + 1..],
        None => return None,
    };
    // Labels come last and may hold anything, so stop before them.
    let status = &rest[..rest.iter().position(|&b| b == b']' || b == b'{')?];
    let status = status.strip_suffix(b" labels:").unwrap_or(status);
    let mut parts = status.split(|&b| b == b',');
    let mut header = Header {
        prefix: &line[..at],
        id,
        state: parts.next()?,
        leaked: false,
        minutes: 0,
        locked_to_thread: false,
    };
    for mark in [&b" (durable)"[..], b" (scan)", b" (leaked)"] {
        if let Some(state) = header.state.strip_suffix(mark) {
            header.state = state;
            header.leaked = mark == b" (leaked)";
        }
    }
    for part in parts.map(<[u8]>::trim_ascii) {
        header.locked_to_thread |= part == b"locked to thread";
        if let Some((minutes, b" minutes")) = leading_number(part) {
            header.minutes = minutes.try_into().unwrap_or(u32::MAX);
        }
    }
    Some(header)
}

/// Reads a line that has nothing before it but indentation.
pub fn bare(line: &[u8]) -> Option<Line<'_>> {
    let text = line.trim_ascii();
    if let Some(rest) = text.strip_prefix(b"created by ") {
        return Some(created_by(rest));
    }
    if let Some((function, args)) = call(text) {
        let whole = memchr(b' ', function).is_none() || last_name(function) == function;
        return whole.then_some(Line::Call { function, args });
    }
    location(text, line.first() == Some(&b'\t'))
}

/// Reads a line that starts with unknown text.
pub fn prefixed(line: &[u8]) -> Option<Line<'_>> {
    const CREATED_BY: &[u8] = b"created by ";
    if let Some(at) = memmem::find(line, CREATED_BY) {
        return Some(created_by(&line[at + CREATED_BY.len()..]));
    }
    if let Some((function, args)) = call(line) {
        return Some(Line::Call { function: last_name(function), args });
    }
    let tab = memrchr(b'\t', line);
    match location(&line[tab.map_or(0, |tab| tab + 1)..], tab.is_some())? {
        Line::Location { file, line, has_offset } if tab.is_none() => {
            Some(Line::Location { file: last_name(file), line, has_offset })
        }
        other => Some(other),
    }
}

fn created_by(rest: &[u8]) -> Line<'_> {
    let with_parent = trailing_number(rest)
        .and_then(|(rest, parent)| Some((rest.strip_suffix(b" in goroutine ")?, Some(parent))));
    let (function, parent) = with_parent.unwrap_or((rest, None));
    Line::CreatedBy { function, parent }
}

fn call(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let text = text.strip_suffix(b")")?;
    let (function, args) = text.split_at(memrchr(b'(', text)?);
    let args = &args[1..];
    let plausible = matches!(args, [] | [b'0', b'x', ..] | [b'{' | b'.' | b'_', ..]);
    (plausible && !function.last()?.is_ascii_whitespace()).then_some((function, args))
}

/// The last word, where brackets hold words together, as in `<T as Future>::poll`.
fn last_name(text: &[u8]) -> &[u8] {
    let mut depth = 0usize;
    for (at, &byte) in text.iter().enumerate().rev() {
        match byte {
            b'>' if text[..at].ends_with(b"-") => {}
            b')' | b']' | b'}' | b'>' => depth += 1,
            b'(' | b'[' | b'{' | b'<' => depth = depth.saturating_sub(1),
            b' ' | b'\t' if depth == 0 => return &text[at + 1..],
            _ => {}
        }
    }
    text
}

fn location(text: &[u8], indented: bool) -> Option<Line<'_>> {
    let colon = memrchr(b':', text)?;
    let (line, rest) = leading_number(&text[colon + 1..])?;
    let file = &text[..colon];
    let has_offset = rest.starts_with(b" +0x") || rest.starts_with(b" fp=");
    // Inlined calls have no offset, and neither has a log's `listening on example.com:80`.
    let is_source = || {
        matches!(file, b"" | b"?" | b"<autogenerated>")
            || [&b".go"[..], b".rs", b".s"].iter().any(|extension| file.ends_with(extension))
    };
    let line = line.try_into().ok()?;
    (has_offset || rest.is_empty() && (indented || is_source())).then_some(Line::Location {
        file,
        line,
        has_offset,
    })
}

/// `goroutine profile: total 212`
pub fn profile_header(line: &[u8]) -> Option<(Form, u64)> {
    let (rest, total) = trailing_number(line)?;
    let name = rest.strip_suffix(b" profile: total ")?;
    if name.ends_with(b"goroutineleak") {
        Some((Form::LeakProfile, total))
    } else {
        name.ends_with(b"goroutine").then_some((Form::Profile, total))
    }
}

/// `125 @ 0x485c6e 0x415d3c`
pub fn profile_count(line: &[u8]) -> Option<u64> {
    let at = memrchr(b'@', line)?;
    let (_, count) = trailing_number(line[..at].strip_suffix(b" ")?)?;
    matches!(line[at + 1..], [] | [b' ', b'0', b'x', ..]).then_some(count)
}

/// `#  0x67ef55  main.fetch+0x35  svc/main.go:32`, as function, file and line.
pub fn profile_frame(line: &[u8]) -> Option<(&[u8], &[u8], u32)> {
    let after_hex = |text: &'_ [u8]| text.iter().take_while(|b| b.is_ascii_hexdigit()).count();
    let rest = line[memrchr(b'#', line)? + 1..].trim_ascii().strip_prefix(b"0x")?;
    let rest = rest[after_hex(rest)..].trim_ascii();
    let (function, rest) = rest.split_at(memmem::find(rest, b"+0x")?);
    let (file, number) = trailing_number(rest[3 + after_hex(&rest[3..])..].trim_ascii())?;
    Some((function, file.strip_suffix(b":")?, number.try_into().ok()?))
}

fn leading_number(text: &[u8]) -> Option<(u64, &[u8])> {
    let (digits, rest) = text.split_at(text.iter().take_while(|b| b.is_ascii_digit()).count());
    Some((number(digits)?, rest))
}

fn trailing_number(text: &[u8]) -> Option<(&[u8], u64)> {
    let count = text.iter().rev().take_while(|b| b.is_ascii_digit()).count();
    let (rest, digits) = text.split_at(text.len() - count);
    Some((rest, number(digits)?))
}

fn number(digits: &[u8]) -> Option<u64> {
    // Nineteen digits always fit.
    (1..=19)
        .contains(&digits.len())
        .then(|| digits.iter().fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0')))
}

//! Takes off what logs put around a dump's lines: prefixes, quotes and escapes. It knows no log
//! format: the dump's own header shows how the lines after it are wrapped.

use std::sync::LazyLock;

use jiff::{civil::DateTime, tz::TimeZone};
use regex::bytes::Regex;

/// Strips from `line` a prefix shaped like `model`: any word for a word, any gap for a gap.
pub fn strip_like<'a>(model: &[u8], mut line: &'a [u8]) -> Option<&'a [u8]> {
    fn skip(text: &[u8], class: impl Fn(&u8) -> bool) -> &[u8] {
        &text[text.iter().take_while(|byte| class(byte)).count()..]
    }
    let mut model = model;
    while let Some(expected) = model.first() {
        let found = line.first()?;
        (model, line) = if expected.is_ascii_alphanumeric() && found.is_ascii_alphanumeric() {
            (skip(model, u8::is_ascii_alphanumeric), skip(line, u8::is_ascii_alphanumeric))
        } else if expected.is_ascii_whitespace() && found.is_ascii_whitespace() {
            (model.trim_ascii_start(), line.trim_ascii_start())
        } else if expected == found {
            (&model[1..], &line[1..])
        } else {
            return None;
        };
    }
    // The prefix's own last space is no indentation.
    Some(line.strip_prefix(b" ").unwrap_or(line))
}

/// The line without a terminal's colours and a web page's no-break spaces, if it has either.
pub fn undecorated(line: &[u8]) -> Option<Vec<u8>> {
    const NO_BREAK: &str = "\u{a0}";
    let mut marks = memchr::memchr2_iter(0x1b, NO_BREAK.as_bytes()[0], line);
    marks.any(|at| line[at] == 0x1b || line[at..].starts_with(NO_BREAK.as_bytes())).then(|| {
        let spaced = String::from_utf8_lossy(line).replace(NO_BREAK, " ");
        anstream::adapter::strip_bytes(spaced.as_bytes()).into_vec()
    })
}

/// Whether `line` may hold other lines: quoted, escaped, or with syslog's octal codes.
pub fn is_wrapped(line: &[u8]) -> bool {
    memchr::memchr3_iter(b'"', b'\\', b'#', line)
        .any(|at| line[at] != b'#' || line[at..].starts_with(b"#01"))
}

/// Calls `emit` with each line inside `line`, and the name of the field that holds it.
pub fn unwrap(line: &[u8], mut emit: impl FnMut(&[u8], &[u8])) {
    let (mut piece, mut field, mut word) = (Vec::new(), Vec::new(), Vec::new());
    let mut rest = line;
    while let Some(at) = memchr::memchr3(b'"', b'\\', b'#', rest) {
        piece.extend_from_slice(&rest[..at]);
        rest = &rest[at..];
        if rest[0] == b'"' {
            emit(&piece, &field);
            field.clear();
            match piece.trim_ascii() {
                b":" => field.extend_from_slice(&word),
                [before @ .., b'='] => field.extend_from_slice(last_word(before)),
                _ => {}
            }
            word.clear();
            word.extend_from_slice(last_word(&piece));
            piece.clear();
            rest = &rest[1..];
            continue;
        }
        let (character, length) = escape(rest);
        rest = &rest[length..];
        if matches!(character, '\n' | '\r') {
            emit(&piece, &field);
            piece.clear();
        } else {
            piece.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }
    piece.extend_from_slice(rest);
    emit(&piece, &field);
}

fn last_word(text: &[u8]) -> &[u8] {
    text.rsplit(|byte| !byte.is_ascii_alphanumeric()).next().unwrap_or_default()
}

/// The character that `text` starts with, and its length there. Unlike a JSON parser, this reads
/// strings that were cut short, and Go's and syslog's quoting too.
fn escape(text: &[u8]) -> (char, usize) {
    let code = |digits: usize, from: usize, radix| {
        let text = str::from_utf8(text.get(from..from + digits)?).ok()?;
        Some((char::from_u32(u32::from_str_radix(text, radix).ok()?)?, from + digits))
    };
    let decoded = match text {
        [b'\\', b'n', ..] => Some(('\n', 2)),
        [b'\\', b'r', ..] => Some(('\r', 2)),
        [b'\\', b't', ..] => Some(('\t', 2)),
        [b'\\', same @ (b'\\' | b'"' | b'/'), ..] => Some((char::from(*same), 2)),
        [b'\\', b'u', ..] => code(4, 2, 16),
        [b'\\', b'x', ..] => code(2, 2, 16),
        [b'#', b'0', b'1', ..] => code(3, 1, 8),
        _ => None,
    };
    decoded.unwrap_or((char::from(text[0]), 1))
}

/// The first date and time in a log line, in nanoseconds, taken as UTC: only differences are used.
pub fn timestamp(line: &[u8]) -> Option<i64> {
    static STAMP: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,9})?").expect("valid")
    });
    if line.starts_with(b"goroutine") {
        return None;
    }
    let stamp = str::from_utf8(STAMP.find(line)?.as_bytes()).ok()?.replace('/', "-");
    let time = TimeZone::UTC.to_timestamp(stamp.parse::<DateTime>().ok()?).ok()?;
    time.as_nanosecond().try_into().ok()
}

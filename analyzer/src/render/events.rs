//! An event as a line of text. There are tens of millions, so this avoids `format!`.

use std::io::{self, Write};

use super::text::printable;
use crate::timeline::{Frame, GoId};
use crate::view::{Detail, EventRow};

/// Writes `SECONDS M P G Event name=value... site`, then the stack if there is one.
pub fn write_line(out: &mut impl Write, row: &EventRow) -> io::Result<()> {
    const SECOND: u64 = 1_000_000_000;
    let mut digits = itoa::Buffer::new();
    out.write_all(digits.format(row.at.0 / SECOND).as_bytes())?;
    out.write_all(b".")?;
    out.write_all(&digits.format(SECOND + row.at.0 % SECOND).as_bytes()[1..])?;
    for (letter, id, width) in
        [(" M", row.m, 7), (" P", row.p, 3), (" G", row.goroutine.map(GoId::get), 7)]
    {
        let id = id.map_or("-", |id| digits.format(id));
        let padding = &"       "[..usize::saturating_sub(width, id.len())];
        [letter, id, padding].iter().try_for_each(|part| out.write_all(part.as_bytes()))?;
    }
    out.write_all(b" ")?;
    out.write_all(row.event.as_bytes())?;
    for (name, detail) in row.details() {
        let (quote, value) = match detail {
            Detail::Text(text) => (if text.contains(' ') { "\"" } else { "" }, printable(text)),
            Detail::Number(number) => ("", digits.format(*number).into()),
            Detail::Absent => continue,
        };
        [" ", name, "=", quote, &value, quote]
            .iter()
            .try_for_each(|part| out.write_all(part.as_bytes()))?;
    }
    let mut frame = |lead: &str, frame: &Frame| {
        let (function, file) = (printable(&frame.function), printable(frame.file_name()));
        let parts = [lead, &function, " (", &file, ":", digits.format(frame.line), ")"];
        parts[..if file.is_empty() { 2 } else { parts.len() }]
            .iter()
            .try_for_each(|part| out.write_all(part.as_bytes()))
    };
    row.site.iter().try_for_each(|site| frame("  at ", site))?;
    row.stack.iter().try_for_each(|each| frame("\n    ", each))?;
    out.write_all(b"\n")
}

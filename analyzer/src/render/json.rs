//! A view as one JSON object.

use std::io::{self, Write};

use serde::Serialize;

use crate::Damage;

/// Writes the view's keys, and `damage`, on one line.
pub fn write(out: &mut impl Write, view: &impl Serialize, damage: &[Damage]) -> io::Result<()> {
    #[derive(Serialize)]
    struct Whole<'a, V> {
        #[serde(flatten)]
        view: &'a V,
        damage: Option<Damage>,
    }
    write_line(out, &Whole { view, damage: Damage::combined(damage) })
}

/// Writes one line of JSON Lines.
pub fn write_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    out.write_all(b"\n")
}

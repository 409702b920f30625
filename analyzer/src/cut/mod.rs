//! Writes a window of a trace as a trace that Go's tools open.
//!
//! Whole generations are copied as they are. A legacy trace has none, and Go refuses a gap, so such
//! a window is written anew from its transitions.

mod model;
mod rewrite;
mod writer;

use std::io::{self, Write};

use serde::Serialize;

use crate::decode::{Batches, Generation, Piece};
use crate::{Damage, Error, Nanos, Scope, Trace};

pub use rewrite::LOST;

/// What was written.
#[derive(Debug, Serialize)]
pub struct Cut {
    /// The time in the original at which the new trace starts.
    pub start_ns: Nanos,
    /// The time in the original at which it ends.
    pub end_ns: Nanos,
    /// How many generations were copied; `None` if the window was written anew.
    pub generations: Option<usize>,
    /// What is damaged in the original.
    #[serde(skip)]
    pub damage: Vec<Damage>,
}

/// Writes the part of `trace` that covers the times `from` to `to`.
pub fn cut(
    trace: &Trace,
    from: Option<Nanos>,
    to: Option<Nanos>,
    out: &mut dyn Write,
) -> Result<Cut, Error> {
    let all = &trace.units;
    let first =
        from.and_then(|from| all.iter().rposition(|unit| unit.start() <= from)).unwrap_or(0);
    let is_after = |start| to.is_some_and(|to| start >= to);
    let end =
        (first + 1..all.len()).find(|&index| is_after(all[index].start())).unwrap_or(all.len());
    let units = &all[first..end];
    let generations: Option<Vec<_>> = units.iter().map(|unit| unit.generation()).collect();
    if let Some(generations) =
        generations.filter(|_| units.iter().skip(1).all(|unit| !unit.follows_gap()))
    {
        let (start_ns, next) = (units[0].start(), all.get(end).map(|next| next.start() - Nanos(1)));
        let world =
            trace.run(&Scope { from: Some(start_ns), to: next, ..Scope::default() }, &mut ())?;
        if from.is_some_and(|from| from > world.now) {
            return Err(Error::WindowPastEnd(world.now));
        }
        if world.damage.len() == trace.damage.len() {
            out.write_all(&trace.version.header())?;
            generations.iter().try_for_each(|generation| copy(generation, out))?;
            return Ok(Cut {
                start_ns,
                end_ns: world.now,
                generations: Some(generations.len()),
                damage: world.damage,
            });
        }
    }
    let mut rewrite = rewrite::Rewrite::new(out);
    let world = trace.run(&Scope { from, to, ..Scope::everything() }, &mut rewrite)?;
    rewrite.finish(&world)?;
    Ok(Cut { start_ns: world.start, end_ns: world.now, generations: None, damage: world.damage })
}

/// Copies a generation's batches, and nothing that stands between them.
fn copy(generation: &Generation, out: &mut dyn Write) -> io::Result<()> {
    let Generation { input, version, bytes, .. } = generation;
    let mut kept = bytes.start..bytes.start;
    for piece in Batches::new(input, *version, bytes.clone()) {
        let (start, end) = match piece? {
            (start, Piece::Batch(batch)) => (start, batch.payload + batch.header.len as u64),
            (start, Piece::EndOfGeneration) if start + 1 == bytes.end => (start, bytes.end),
            _ => continue,
        };
        if start != kept.end {
            input.copy_to(std::mem::replace(&mut kept, start..start), out)?;
        }
        kept.end = end;
    }
    input.copy_to(kept, out)
}

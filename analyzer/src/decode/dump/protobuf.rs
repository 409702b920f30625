//! Reads a goroutine profile in pprof's binary form (`debug=0`), once it is unpacked.

use std::io::Read;

use foldhash::HashMap;
use prost::Message;

use super::{Dump, DumpError, Form, Frames, Pile, within};
use crate::limits::{DUMP_GOROUTINES, PROFILE};
use crate::pprof::Profile;

/// How many bytes [`opens`] needs.
pub const HEAD: u64 = 11;

/// Whether `head` starts a profile: with a value type, or with its time. No text starts so.
pub fn opens(head: &[u8]) -> bool {
    match head {
        [0x0a | 0x5a, ..0x10, 0x08, ..] => true,
        [0x48, time @ .., last, tag] if head.len() as u64 == HEAD => {
            time.iter().all(|byte| !byte.is_ascii())
                && last.is_ascii()
                && matches!(tag, 0x0a | 0x50 | 0x5a)
        }
        _ => false,
    }
}

pub fn read(input: impl Read) -> Result<Dump, DumpError> {
    let mut bytes = Vec::new();
    input.take(PROFILE + 1).read_to_end(&mut bytes)?;
    within(bytes.len() as u64, PROFILE, "bytes of a binary profile")?;
    let profile = Profile::decode(bytes.as_slice()).map_err(|error| broken(&error.to_string()))?;
    let text = |index: i64| {
        let text = usize::try_from(index).ok().and_then(|index| profile.string_table.get(index));
        text.ok_or_else(|| broken("its strings are missing"))
    };
    let measure = profile.sample_type.last().ok_or_else(|| broken("it has no sample type"))?;
    let form = match text(measure.r#type)?.as_str() {
        "goroutine" => Form::Profile,
        "goroutineleak" => Form::LeakProfile,
        other => return Err(DumpError::OtherProfile(other.chars().take(40).collect())),
    };

    let mut made = Frames::default();
    let mut functions = HashMap::default();
    for function in &profile.function {
        let (name, file) = (text(function.name)?, text(function.filename)?);
        functions.insert(function.id, (made.text(name.as_bytes()), made.text(file.as_bytes())));
    }
    let locations: HashMap<_, _> = profile.location.iter().map(|at| (at.id, &at.line)).collect();
    let mut dump =
        Dump { form, taken: Some(profile.time_nanos).filter(|&t| t > 0), ..<_>::default() };
    let mut total = 0u64;
    for sample in &profile.sample {
        let count = sample.value.last().and_then(|&count| u64::try_from(count).ok());
        let count = count.ok_or_else(|| broken("a sample has no count"))?;
        total = total.saturating_add(count);
        within(total, DUMP_GOROUTINES, "goroutines")?;
        let mut frames = Vec::new();
        for id in &sample.location_id {
            for line in *locations.get(id).ok_or_else(|| broken("a location is missing"))? {
                let named = functions.get(&line.function_id).cloned();
                let (function, file) = named.ok_or_else(|| broken("a function is missing"))?;
                frames.push(super::Frame {
                    function,
                    file,
                    line: line.line.try_into().unwrap_or(0),
                });
                made.made += 1;
            }
            made.check_limit()?;
        }
        dump.piles.push(Pile {
            count,
            leaked: form == Form::LeakProfile,
            frames,
            ..Pile::default()
        });
    }
    Ok(dump)
}

fn broken(why: &str) -> DumpError {
    DumpError::BrokenProfile(why.into())
}

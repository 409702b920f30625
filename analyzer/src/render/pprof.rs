//! A stack profile as a gzipped pprof file.

use std::io::{self, Write};

use flate2::{Compression, write::GzEncoder};
use indexmap::IndexSet;
use prost::Message;

use super::text::printable;
use crate::Damage;
use crate::pprof::{Function, Label, Line, Location, Profile, Sample, ValueType};
use crate::view::StackProfile;

/// Writes the profile. Spans that Go omits are labelled `unfinished` or `first_run`; damage is a comment.
pub fn write(out: &mut dyn Write, profile: &StackProfile, damage: &[Damage]) -> io::Result<()> {
    let mut strings = IndexSet::from([String::new()]);
    let mut string = |text: &str| strings.insert_full(printable(text).into_owned()).0 as i64;
    let value = |number: u64| i64::try_from(number).unwrap_or(i64::MAX);

    let types = [(profile.counts, "count"), (profile.kind, "nanoseconds")];
    let types = types[..1 + usize::from(profile.is_timed)].iter();
    let sample_type =
        types.map(|(name, unit)| ValueType { r#type: string(name), unit: string(unit) }).collect();
    let labels =
        ["unfinished", "first_run"].map(|key| Label { key: string(key), str: string("true") });
    let mut frames = IndexSet::<_, foldhash::fast::RandomState>::default();
    let samples = profile.samples.iter().map(|sample| Sample {
        location_id: sample
            .stack
            .iter()
            .map(|frame| frames.insert_full(frame).0 as u64 + 1)
            .collect(),
        value: [sample.count]
            .into_iter()
            .chain(sample.time_ns.map(|time| time.0))
            .map(value)
            .collect(),
        label: (labels.iter().zip([sample.unfinished, sample.first_run]))
            .filter_map(|(label, applies)| applies.then_some(label))
            .cloned()
            .collect(),
    });
    let sample = samples.collect();

    let mut functions = IndexSet::new();
    let locations = (1..).zip(frames).map(|(id, frame)| {
        let function_id =
            functions.insert_full((string(&frame.function), string(&frame.file))).0 as u64 + 1;
        Location { id, line: vec![Line { function_id, line: frame.line.into() }] }
    });
    let message = Profile {
        sample_type,
        sample,
        location: locations.collect(),
        function: (1..)
            .zip(functions)
            .map(|(id, (name, filename))| Function { id, name, filename })
            .collect(),
        comment: damage.iter().map(|damage| string(&format!("Damaged input: {damage}"))).collect(),
        duration_nanos: profile.duration_ns.map_or(0, |duration| value(duration.0)),
        string_table: strings.into_iter().collect(),
        ..Profile::default()
    };
    let mut gzip = GzEncoder::new(out, Compression::fast());
    gzip.write_all(&message.encode_to_vec())?;
    gzip.finish().map(drop)
}

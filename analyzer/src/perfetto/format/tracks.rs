//! Tracks, and the slices, marks and counter values on them.

use std::io::Write;

use super::fields::Fields;
use super::proto::{self, EventType, debug_annotation, packet, track_event};
use super::{Iid, Thread, Writer};

/// A row of the timeline, or a group of rows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Track(u64);

impl Track {
    /// Orders after every track.
    pub const LAST: Self = Self(u64::MAX);
}

/// What a counter counts.
#[derive(Clone, Copy)]
pub enum Unit {
    Count = 2,
    Bytes = 3,
}

/// How a track is shown. Tracks of one name and parent are drawn as one.
#[derive(Clone, Copy, Default)]
pub struct TrackSpec<'a> {
    pub name: &'a str,
    /// Shown behind the track's help button.
    pub help: &'a str,
    pub parent: Option<Track>,
    /// Its place among its siblings.
    pub rank: i32,
    pub counter: Option<Unit>,
}

/// What an event is called.
#[derive(Clone, Copy)]
pub struct Label {
    pub category: Iid,
    pub name: Iid,
}

/// A key and value shown when the event is selected.
#[derive(Clone, Copy)]
pub enum Arg<'a> {
    Number(Iid, u64),
    Text(Iid, &'a str),
    Interned(Iid, Iid),
    /// Left out.
    None,
}

/// An end of the arrow with this nonzero number.
#[derive(Clone, Copy)]
pub enum Arrow {
    Tail(u64),
    Head(u64),
}

impl<W: Write> Writer<W> {
    /// Declares a track.
    pub fn track(&mut self, spec: TrackSpec) -> Track {
        self.declare(proto::TrackDescriptor {
            name: spec.name.to_owned(),
            description: spec.help.to_owned(),
            parent_uuid: spec.parent.map_or(0, |parent| parent.0),
            sibling_order_rank: spec.rank,
            child_ordering: proto::EXPLICIT_ORDER,
            counter: spec.counter.map(|unit| proto::CounterDescriptor { unit: unit as u32 }),
            ..Default::default()
        })
    }

    /// Declares the track under a thread's states.
    pub fn thread_track(&mut self, thread: &Thread) -> Track {
        let thread = Some(proto::ThreadDescriptor { pid: thread.pid, tid: thread.tid });
        self.declare(proto::TrackDescriptor { thread, ..Default::default() })
    }

    fn declare(&mut self, descriptor: proto::TrackDescriptor) -> Track {
        self.last_track += 1;
        let track_descriptor = Some(proto::TrackDescriptor { uuid: self.last_track, ..descriptor });
        self.packet(proto::Packet { track_descriptor, ..Default::default() });
        Track(self.last_track)
    }

    /// Opens a slice. Slices of one track nest, and at equal times keep the order of writing.
    pub fn begin(&mut self, track: Track, at: u64, label: Label, args: &[Arg]) {
        self.event(EventType::SliceBegin, track, at, |event| describe(event, label, args));
    }

    /// Closes the track's innermost slice.
    pub fn end(&mut self, track: Track, at: u64) {
        self.event(EventType::SliceEnd, track, at, |_| {});
    }

    /// Writes a whole slice.
    pub fn slice(&mut self, track: Track, start: u64, end: u64, label: Label, args: &[Arg]) {
        self.begin(track, start, label, args);
        self.end(track, end.max(start));
    }

    /// Marks an instant.
    pub fn mark(
        &mut self,
        track: Track,
        at: u64,
        label: Label,
        arrow: Option<Arrow>,
        args: &[Arg],
    ) {
        self.event(EventType::Instant, track, at, |event| {
            describe(event, label, args);
            match arrow {
                Some(Arrow::Tail(id)) => event.fixed(track_event::FLOW_IDS, id),
                Some(Arrow::Head(id)) => event.fixed(track_event::TERMINATING_FLOW_IDS, id),
                None => {}
            }
        });
    }

    /// Sets a counter.
    pub fn count(&mut self, track: Track, at: u64, value: u64) {
        let value = value.min(i64::MAX.cast_unsigned());
        self.event(EventType::Counter, track, at, |event| {
            event.number(track_event::COUNTER_VALUE, value)
        });
    }

    #[inline(always)]
    fn event(&mut self, kind: EventType, track: Track, at: u64, more: impl FnOnce(&mut Vec<u8>)) {
        self.frequent_packet(|fields| {
            fields.number(packet::TIMESTAMP, at);
            fields.message(packet::TRACK_EVENT, |event| {
                event.number(track_event::TYPE, kind as u64);
                event.number(track_event::TRACK_UUID, track.0);
                more(event);
            });
        });
    }
}

#[inline(always)]
fn describe(event: &mut Vec<u8>, label: Label, args: &[Arg]) {
    event.number(track_event::CATEGORY_IIDS, label.category.0.into());
    event.number(track_event::NAME_IID, label.name.0.into());
    for &arg in args {
        let (Arg::Number(key, _) | Arg::Text(key, _) | Arg::Interned(key, _)) = arg else {
            continue;
        };
        event.message(track_event::DEBUG_ANNOTATIONS, |fields| {
            fields.number(debug_annotation::NAME_IID, key.0.into());
            match arg {
                Arg::Number(_, number) => fields.number(debug_annotation::UINT_VALUE, number),
                Arg::Text(_, text) => fields.bytes(debug_annotation::STRING_VALUE, text.as_bytes()),
                Arg::Interned(_, text) => {
                    fields.number(debug_annotation::STRING_VALUE_IID, text.0.into())
                }
                Arg::None => {}
            }
        });
    }
}

//! Tracks, and the slices, marks and counter values on them.

use std::io::Write;
use std::mem;

use super::proto::{self, EventType};
use super::{Iid, SEQUENCE, Thread, Writer};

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
    #[inline]
    pub fn begin(&mut self, track: Track, at: u64, label: Label, args: &[Arg]) {
        self.labelled(at, event(EventType::SliceBegin, track), label, args);
    }

    /// Closes the track's innermost slice.
    #[inline]
    pub fn end(&mut self, track: Track, at: u64) {
        self.encode(&packet(at, event(EventType::SliceEnd, track)));
    }

    /// Writes a whole slice.
    #[inline]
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
        let mut event = event(EventType::Instant, track);
        match arrow {
            Some(Arrow::Tail(id)) => event.flow_id = id,
            Some(Arrow::Head(id)) => event.terminating_flow_id = id,
            None => {}
        }
        self.labelled(at, event, label, args);
    }

    /// Sets a counter.
    pub fn count(&mut self, track: Track, at: u64, value: u64) {
        let counter_value = Some(value.try_into().unwrap_or(i64::MAX));
        let event = proto::TrackEvent { counter_value, ..event(EventType::Counter, track) };
        self.encode(&packet(at, event));
    }

    #[inline]
    fn labelled(&mut self, at: u64, mut event: proto::TrackEvent, label: Label, args: &[Arg]) {
        self.annotations.clear();
        self.annotations.extend(args.iter().filter_map(annotation));
        event.debug_annotations = mem::take(&mut self.annotations);
        event.category_iid = label.category.0.into();
        event.name_iid = label.name.0.into();
        let packet = packet(at, event);
        self.encode(&packet);
        self.annotations = packet.track_event.debug_annotations;
    }
}

#[inline]
fn event(kind: EventType, track: Track) -> proto::TrackEvent {
    proto::TrackEvent { r#type: kind as u32, track_uuid: track.0, ..Default::default() }
}

#[inline]
fn packet(timestamp: u64, track_event: proto::TrackEvent) -> proto::EventPacket {
    proto::EventPacket { timestamp, trusted_packet_sequence_id: SEQUENCE, track_event }
}

#[inline]
fn annotation(arg: &Arg) -> Option<proto::DebugAnnotation> {
    let keyed = |key: Iid| proto::DebugAnnotation { name_iid: key.0.into(), ..Default::default() };
    Some(match *arg {
        Arg::Number(key, number) => {
            proto::DebugAnnotation { uint_value: Some(number), ..keyed(key) }
        }
        Arg::Text(key, text) => {
            proto::DebugAnnotation { string_value: Some(text.into()), ..keyed(key) }
        }
        Arg::Interned(key, text) => {
            proto::DebugAnnotation { string_value_iid: text.0.into(), ..keyed(key) }
        }
        Arg::None => return None,
    })
}

//! The part of Perfetto's schema that we write, under Perfetto's own field names and numbers.
//!
//! The frequent messages are only field numbers here, for [`Fields`](super::fields::Fields). A repeated
//! field that we give one value is declared optional.

use prost::Message;

/// `TracePacket.sequence_flags`: the sequence starts here.
pub const INCREMENTAL_STATE_CLEARED: u32 = 1;
/// `TrackDescriptor.child_ordering`: by `sibling_order_rank`.
pub const EXPLICIT_ORDER: u32 = 3;

pub mod trace {
    pub const PACKET: u32 = 1;
}

pub mod packet {
    pub const FTRACE_EVENTS: u32 = 1;
    pub const TIMESTAMP: u32 = 8;
    pub const TRUSTED_PACKET_SEQUENCE_ID: u32 = 10;
    pub const TRACK_EVENT: u32 = 11;
}

pub mod track_event {
    pub const CATEGORY_IIDS: u32 = 3;
    pub const DEBUG_ANNOTATIONS: u32 = 4;
    pub const TYPE: u32 = 9;
    pub const NAME_IID: u32 = 10;
    pub const TRACK_UUID: u32 = 11;
    pub const COUNTER_VALUE: u32 = 30;
    pub const FLOW_IDS: u32 = 47;
    pub const TERMINATING_FLOW_IDS: u32 = 48;
}

pub mod debug_annotation {
    pub const NAME_IID: u32 = 1;
    pub const UINT_VALUE: u32 = 3;
    pub const STRING_VALUE: u32 = 6;
    pub const STRING_VALUE_IID: u32 = 17;
}

pub mod ftrace_event_bundle {
    pub const CPU: u32 = 1;
    pub const EVENT: u32 = 2;
    pub const COMPACT_SCHED: u32 = 4;
}

pub mod compact_sched {
    pub const SWITCH_TIMESTAMP: u32 = 1;
    pub const SWITCH_PREV_STATE: u32 = 2;
    pub const SWITCH_NEXT_PID: u32 = 3;
    pub const SWITCH_NEXT_PRIO: u32 = 4;
    pub const INTERN_TABLE: u32 = 5;
    pub const SWITCH_NEXT_COMM_INDEX: u32 = 6;
    pub const WAKING_TIMESTAMP: u32 = 7;
    pub const WAKING_PID: u32 = 8;
    pub const WAKING_TARGET_CPU: u32 = 9;
    pub const WAKING_PRIO: u32 = 10;
    pub const WAKING_COMM_INDEX: u32 = 11;
}

pub mod ftrace_event {
    pub const TIMESTAMP: u32 = 1;
    pub const PID: u32 = 2;
    pub const SCHED_BLOCKED_REASON: u32 = 18;
    pub const SCHED_WAKING: u32 = 20;
}

pub mod sched_blocked_reason {
    pub const PID: u32 = 1;
    pub const CALLER: u32 = 2;
}

pub mod sched_waking {
    pub const PID: u32 = 2;
}

/// A `TracePacket` that declares something, or holds a sample.
#[derive(Message)]
pub struct Packet {
    #[prost(message, optional, tag = "2")]
    pub process_tree: Option<ProcessTree>,
    #[prost(uint64, optional, tag = "8")]
    pub timestamp: Option<u64>,
    #[prost(uint32, tag = "10")]
    pub trusted_packet_sequence_id: u32,
    #[prost(message, optional, tag = "12")]
    pub interned_data: Option<InternedData>,
    #[prost(uint32, tag = "13")]
    pub sequence_flags: u32,
    #[prost(message, optional, tag = "60")]
    pub track_descriptor: Option<TrackDescriptor>,
    #[prost(message, optional, tag = "66")]
    pub perf_sample: Option<PerfSample>,
}

#[derive(Clone, Copy, Debug)]
pub enum EventType {
    SliceBegin = 1,
    SliceEnd = 2,
    Instant = 3,
    Counter = 4,
}

#[derive(Message)]
pub struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    pub uuid: u64,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, optional, tag = "4")]
    pub thread: Option<ThreadDescriptor>,
    #[prost(uint64, tag = "5")]
    pub parent_uuid: u64,
    #[prost(message, optional, tag = "8")]
    pub counter: Option<CounterDescriptor>,
    #[prost(uint32, tag = "11")]
    pub child_ordering: u32,
    #[prost(int32, tag = "12")]
    pub sibling_order_rank: i32,
    #[prost(string, tag = "14")]
    pub description: String,
}

#[derive(Message)]
pub struct ThreadDescriptor {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(uint32, tag = "2")]
    pub tid: u32,
}

#[derive(Message)]
pub struct CounterDescriptor {
    #[prost(uint32, tag = "3")]
    pub unit: u32,
}

#[derive(Message)]
pub struct ProcessTree {
    #[prost(message, optional, tag = "1")]
    pub process: Option<Process>,
    #[prost(message, optional, tag = "2")]
    pub thread: Option<Thread>,
}

#[derive(Message)]
pub struct Process {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(uint32, required, tag = "2")]
    pub ppid: u32,
    #[prost(string, repeated, tag = "3")]
    pub cmdline: Vec<String>,
}

#[derive(Message)]
pub struct Thread {
    #[prost(uint32, tag = "1")]
    pub tid: u32,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(uint32, tag = "3")]
    pub tgid: u32,
}

#[derive(Message)]
pub struct PerfSample {
    #[prost(uint32, tag = "2")]
    pub pid: u32,
    #[prost(uint32, tag = "3")]
    pub tid: u32,
    #[prost(uint64, tag = "4")]
    pub callstack_iid: u64,
    #[prost(uint32, tag = "5")]
    pub cpu_mode: u32,
}

#[derive(Message)]
pub struct InternedData {
    #[prost(message, optional, tag = "1")]
    pub event_category: Option<InternedString>,
    #[prost(message, optional, tag = "2")]
    pub event_name: Option<InternedString>,
    #[prost(message, optional, tag = "3")]
    pub debug_annotation_name: Option<InternedString>,
    #[prost(message, optional, tag = "5")]
    pub function_name: Option<InternedString>,
    #[prost(message, optional, tag = "6")]
    pub frame: Option<Frame>,
    #[prost(message, optional, tag = "7")]
    pub callstack: Option<Callstack>,
    #[prost(message, optional, tag = "17")]
    pub mapping_path: Option<InternedString>,
    #[prost(message, optional, tag = "19")]
    pub mapping: Option<Mapping>,
    #[prost(message, optional, tag = "26")]
    pub kernel_symbol: Option<InternedString>,
    #[prost(message, optional, tag = "29")]
    pub debug_annotation_string_value: Option<InternedString>,
}

/// Also stands for `EventName` and the other messages of the same shape.
#[derive(Message)]
pub struct InternedString {
    #[prost(uint64, tag = "1")]
    pub iid: u64,
    #[prost(string, tag = "2")]
    pub str: String,
}

#[derive(Message)]
pub struct Mapping {
    #[prost(uint64, tag = "1")]
    pub iid: u64,
    #[prost(uint64, tag = "7")]
    pub path_string_id: u64,
}

#[derive(Message)]
pub struct Frame {
    #[prost(uint64, tag = "1")]
    pub iid: u64,
    #[prost(uint64, tag = "2")]
    pub function_name_id: u64,
    #[prost(uint64, tag = "3")]
    pub mapping_id: u64,
    #[prost(uint64, tag = "4")]
    pub rel_pc: u64,
}

#[derive(Message)]
pub struct Callstack {
    #[prost(uint64, tag = "1")]
    pub iid: u64,
    #[prost(uint64, repeated, packed = "false", tag = "2")]
    pub frame_ids: Vec<u64>,
}

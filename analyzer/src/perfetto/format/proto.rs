//! The part of Perfetto's schema that we write, under Perfetto's own field names and numbers.
//!
//! A packet is split in two types, because the encoder visits every field of the one that is
//! written millions of times. A repeated field that we give one value is declared optional.

use prost::Message;

/// `TracePacket.sequence_flags`: the sequence starts here.
pub const INCREMENTAL_STATE_CLEARED: u32 = 1;
/// `TrackDescriptor.child_ordering`: by `sibling_order_rank`.
pub const EXPLICIT_ORDER: u32 = 3;

/// A `TracePacket` that holds a track event.
#[derive(Message)]
pub struct EventPacket {
    #[prost(uint64, required, tag = "8")]
    pub timestamp: u64,
    #[prost(uint32, required, tag = "10")]
    pub trusted_packet_sequence_id: u32,
    #[prost(message, required, tag = "11")]
    pub track_event: TrackEvent,
}

/// Any other `TracePacket`.
#[derive(Message)]
pub struct Packet {
    #[prost(message, optional, tag = "1")]
    pub ftrace_events: Option<FtraceEventBundle>,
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
pub struct TrackEvent {
    #[prost(uint64, tag = "3")]
    pub category_iid: u64,
    #[prost(message, repeated, tag = "4")]
    pub debug_annotations: Vec<DebugAnnotation>,
    #[prost(uint32, required, tag = "9")]
    pub r#type: u32,
    #[prost(uint64, tag = "10")]
    pub name_iid: u64,
    #[prost(uint64, required, tag = "11")]
    pub track_uuid: u64,
    #[prost(int64, optional, tag = "30")]
    pub counter_value: Option<i64>,
    #[prost(fixed64, tag = "47")]
    pub flow_id: u64,
    #[prost(fixed64, tag = "48")]
    pub terminating_flow_id: u64,
}

#[derive(Message)]
pub struct DebugAnnotation {
    #[prost(uint64, required, tag = "1")]
    pub name_iid: u64,
    #[prost(uint64, optional, tag = "3")]
    pub uint_value: Option<u64>,
    #[prost(string, optional, tag = "6")]
    pub string_value: Option<String>,
    #[prost(uint64, tag = "17")]
    pub string_value_iid: u64,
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
    #[prost(string, tag = "3")]
    pub cmdline: String,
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
pub struct FtraceEventBundle {
    #[prost(uint32, required, tag = "1")]
    pub cpu: u32,
    #[prost(message, repeated, tag = "2")]
    pub event: Vec<FtraceEvent>,
    #[prost(message, required, tag = "4")]
    pub compact_sched: CompactSched,
}

#[derive(Message)]
pub struct CompactSched {
    #[prost(uint64, repeated, tag = "1")]
    pub switch_timestamp: Vec<u64>,
    #[prost(uint32, repeated, tag = "2")]
    pub switch_prev_state: Vec<u32>,
    #[prost(uint32, repeated, tag = "3")]
    pub switch_next_pid: Vec<u32>,
    #[prost(bytes = "vec", tag = "4")]
    pub switch_next_prio: Vec<u8>,
    #[prost(string, required, tag = "5")]
    pub intern_table: String,
    #[prost(bytes = "vec", tag = "6")]
    pub switch_next_comm_index: Vec<u8>,
    #[prost(uint64, repeated, tag = "7")]
    pub waking_timestamp: Vec<u64>,
    #[prost(uint32, repeated, tag = "8")]
    pub waking_pid: Vec<u32>,
    #[prost(uint32, repeated, tag = "9")]
    pub waking_target_cpu: Vec<u32>,
    #[prost(bytes = "vec", tag = "10")]
    pub waking_prio: Vec<u8>,
    #[prost(bytes = "vec", tag = "11")]
    pub waking_comm_index: Vec<u8>,
}

#[derive(Message)]
pub struct FtraceEvent {
    #[prost(uint64, required, tag = "1")]
    pub timestamp: u64,
    #[prost(uint32, required, tag = "2")]
    pub pid: u32,
    #[prost(message, optional, tag = "18")]
    pub sched_blocked_reason: Option<SchedBlockedReason>,
    #[prost(message, optional, tag = "20")]
    pub sched_waking: Option<SchedWaking>,
}

#[derive(Message)]
pub struct SchedBlockedReason {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(uint64, tag = "2")]
    pub caller: u64,
}

#[derive(Message)]
pub struct SchedWaking {
    #[prost(uint32, tag = "2")]
    pub pid: u32,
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

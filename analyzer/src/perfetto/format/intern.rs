//! Strings and call stacks, written once and then referred to by number.

use std::io::Write;

use foldhash::HashMap;

use super::{Writer, proto};

/// Perfetto numbers the strings of each use apart.
#[derive(Clone, Copy)]
pub enum Table {
    /// Categories of events, which queries select by.
    Category,
    /// Names of events.
    Name,
    /// Names of arguments.
    Key,
    /// Values of arguments.
    Value,
    /// Why a thread sleeps.
    Reason,
    /// Functions in sampled stacks.
    Function,
}

/// Something interned.
#[derive(Clone, Copy)]
pub struct Iid(pub(super) u32);

#[derive(Default)]
pub struct Interned {
    strings: [HashMap<Box<str>, Iid>; Table::Function as usize + 1],
    callstacks: u32,
}

/// Perfetto wants each frame in a mapped file, so all are in this one.
const MAPPING: u64 = 1;

impl<W: Write> Writer<W> {
    /// The number of `text` in `table`.
    pub fn intern(&mut self, table: Table, text: &str) -> Iid {
        let known = &mut self.interned.strings[table as usize];
        if let Some(&iid) = known.get(text) {
            return iid;
        }
        let iid = Iid(known.len() as u32 + 1);
        known.insert(text.into(), iid);

        let number = u64::from(iid.0);
        let mut data = proto::InternedData::default();
        let field = match table {
            Table::Category => &mut data.event_category,
            Table::Name => &mut data.event_name,
            Table::Key => &mut data.debug_annotation_name,
            Table::Value => &mut data.debug_annotation_string_value,
            Table::Reason => &mut data.kernel_symbol,
            Table::Function => {
                data.frame = Some(proto::Frame {
                    iid: number,
                    function_name_id: number,
                    mapping_id: MAPPING,
                    rel_pc: number,
                });
                &mut data.function_name
            }
        };
        *field = Some(proto::InternedString { iid: number, str: text.to_owned() });
        self.write_interned(data);
        iid
    }

    /// Declares a stack for [`Writer::sample`], outermost function first.
    pub fn callstack<'a>(&mut self, functions: impl Iterator<Item = &'a str>) -> Iid {
        if self.interned.callstacks == 0 {
            self.write_interned(proto::InternedData {
                mapping_path: Some(proto::InternedString { iid: MAPPING, str: "program".into() }),
                mapping: Some(proto::Mapping { iid: MAPPING, path_string_id: MAPPING }),
                ..Default::default()
            });
        }
        self.interned.callstacks += 1;
        let iid = self.interned.callstacks;
        let frame_ids = functions.map(|name| self.intern(Table::Function, name).0.into()).collect();
        let callstack = Some(proto::Callstack { iid: iid.into(), frame_ids });
        self.write_interned(proto::InternedData { callstack, ..Default::default() });
        Iid(iid)
    }

    fn write_interned(&mut self, data: proto::InternedData) {
        self.packet(proto::Packet { interned_data: Some(data), ..Default::default() });
    }
}

//! Random access to an input's bytes from several threads. Mapped pages would count as resident.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::source::{Content, SourceError, Want};

/// The bytes of one input. Clones share them.
#[derive(Clone, Debug)]
pub struct Input {
    store: Arc<Store>,
    len: u64,
    cut: Option<Arc<str>>,
}

#[derive(Debug)]
enum Store {
    File(File),
    Memory(Vec<u8>),
    /// Each part with its offset.
    Chain(Vec<(u64, Input)>),
}

impl From<Content> for Input {
    fn from(content: Content) -> Self {
        Self {
            cut: content.cut.map(Arc::from),
            ..Self::new(Store::File(content.file), content.len)
        }
    }
}

impl Input {
    fn new(store: Store, len: u64) -> Self {
        Self { store: Arc::new(store), len, cut: None }
    }

    /// A file, unpacked if it is compressed. [`Source`](crate::source::Source) opens anything else.
    pub fn open(path: &Path) -> Result<Self, SourceError> {
        Content::open(path, Want::Any).map(Self::from)
    }

    /// A seekable file, as long as it is now.
    pub fn from_file(file: File) -> io::Result<Self> {
        let len = file.metadata()?.len();
        Ok(Self::new(Store::File(file), len))
    }

    /// Bytes in memory.
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        let len = bytes.len() as u64;
        Self::new(Store::Memory(bytes), len)
    }

    /// Several inputs, end to end.
    pub fn chain(parts: impl IntoIterator<Item = Self>) -> Self {
        let (mut placed, mut len) = (Vec::new(), 0);
        for part in parts {
            len += part.len;
            placed.push((len - part.len, part));
        }
        Self::new(Store::Chain(placed), len)
    }

    /// Its length in bytes.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Why more bytes should have followed, if the download or the archive broke off.
    pub fn cut(&self) -> Option<&str> {
        self.cut.as_deref()
    }

    /// Fills `buffer` from `offset` as far as the input goes, and returns the part filled.
    pub fn read_at<'a>(&self, offset: u64, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
        let len = self.len.saturating_sub(offset).min(buffer.len() as u64) as usize;
        let buffer = &mut buffer[..len];
        match &*self.store {
            _ if len == 0 => {}
            Store::Memory(bytes) => buffer.copy_from_slice(&bytes[offset as usize..][..len]),
            Store::File(file) => positioned_io::ReadAt::read_exact_at(file, offset, buffer)?,
            Store::Chain(parts) => {
                let first = parts.partition_point(|(start, part)| start + part.len <= offset);
                let mut filled = 0;
                for (start, part) in
                    parts[first..].iter().take_while(|(start, _)| *start < offset + len as u64)
                {
                    filled +=
                        part.read_at(offset + filled as u64 - start, &mut buffer[filled..])?.len();
                }
            }
        }
        Ok(buffer)
    }

    /// The bytes in `range` as far as the input goes, read into `buffer`.
    pub fn read_range<'a>(
        &self,
        range: Range<u64>,
        buffer: &'a mut Vec<u8>,
    ) -> io::Result<&'a [u8]> {
        let len = range.end.min(self.len).saturating_sub(range.start) as usize;
        if buffer.len() < len {
            buffer.resize(len, 0);
        }
        self.read_at(range.start, &mut buffer[..len])
    }

    /// Writes the bytes in `range` to `out`.
    pub fn copy_to(&self, range: Range<u64>, out: &mut dyn Write) -> io::Result<()> {
        const STEP: u64 = 256 << 10;
        let mut buffer = Vec::new();
        range.clone().step_by(STEP as usize).try_for_each(|start| {
            out.write_all(self.read_range(start..range.end.min(start + STEP), &mut buffer)?)
        })
    }

    /// The same without the carriage return that a terminal puts before each line feed.
    pub(crate) fn without_carriage_returns(&self) -> io::Result<Self> {
        const STEP: usize = 256 << 10;
        let (mut out, mut buffer) = (io::BufWriter::new(tempfile::tempfile()?), Vec::new());
        for start in (0..self.len).step_by(STEP) {
            let bytes = self.read_range(start..start + STEP as u64 + 1, &mut buffer)?;
            let mut kept = 0;
            for at in memchr::memmem::find_iter(bytes, b"\r\n") {
                out.write_all(&bytes[kept..at])?;
                kept = at + 1;
            }
            out.write_all(&bytes[kept..bytes.len().min(STEP)])?;
        }
        Ok(Self { cut: self.cut.clone(), ..Self::from_file(out.into_inner()?)? })
    }
}

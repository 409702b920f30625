//! Random access to an input's bytes from several threads. Mapped pages would count as resident.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

/// The bytes of one input. Clones share them.
#[derive(Clone, Debug)]
pub struct Input {
    store: Arc<Store>,
    len: u64,
}

#[derive(Debug)]
enum Store {
    File(File),
    Memory(Vec<u8>),
}

impl Input {
    /// A plain file.
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::from_file(File::open(path)?)
    }

    /// A seekable file, as long as it is now.
    pub fn from_file(file: File) -> io::Result<Self> {
        Ok(Self { len: file.metadata()?.len(), store: Arc::new(Store::File(file)) })
    }

    /// Bytes in memory.
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self { len: bytes.len() as u64, store: Arc::new(Store::Memory(bytes)) }
    }

    /// Its length in bytes.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Fills `buffer` from `offset` as far as the input goes, and returns the part filled.
    pub fn read_at<'a>(&self, offset: u64, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
        let len = self.len.saturating_sub(offset).min(buffer.len() as u64) as usize;
        let buffer = &mut buffer[..len];
        match &*self.store {
            _ if len == 0 => {}
            Store::Memory(bytes) => buffer.copy_from_slice(&bytes[offset as usize..][..len]),
            Store::File(file) => positioned_io::ReadAt::read_exact_at(file, offset, buffer)?,
        }
        Ok(buffer)
    }
}

//! Copies a stream into a temporary file that has no name, unpacking it on the way.

use std::cell::Cell;
use std::io::{self, Cursor, ErrorKind, Read, Seek, Write};

use super::{Content, SourceError, Want, find_trace_header, peek, zstd};
use crate::limits::{EXPANSION, HEADER_SEARCH, LAYERS, SPOOLED, UNPACKED_FREELY};

pub(super) const MAGIC_LEN: u64 = 4;

#[derive(Clone, Copy)]
pub(super) enum Packing {
    Gzip,
    Zstd,
}

impl Packing {
    pub(super) fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, 8, ..] => Some(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }
}

/// The stream as it arrives: counts its bytes, and keeps its error apart from the decoders'.
struct Arriving<'a, R> {
    reader: R,
    count: &'a Cell<u64>,
    failure: &'a Cell<Option<String>>,
}

impl<R: Read> Read for Arriving<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.reader.read(buffer);
        match &read {
            Ok(len) => self.count.set(self.count.get() + *len as u64),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => self.failure.set(self.failure.take().or(Some(error.to_string()))),
        }
        read
    }
}

/// Peels every layer of compression, and tells whether there was one.
pub(super) fn unpack<'a>(mut stream: Box<dyn Read + 'a>) -> io::Result<(Box<dyn Read + 'a>, bool)> {
    for layer in 0..=LAYERS {
        let mut head = Vec::new();
        stream.by_ref().take(MAGIC_LEN).read_to_end(&mut head)?;
        let packing = Packing::of(&head);
        let whole = Cursor::new(head).chain(stream);
        stream = match packing {
            None => return Ok((Box::new(whole), layer > 0)),
            Some(Packing::Gzip) => Box::new(flate2::read::MultiGzDecoder::new(whole)),
            Some(Packing::Zstd) => Box::new(zstd::Frames::new(whole)),
        };
    }
    Err(io::Error::other(format!("it is past the limit of {LAYERS} layers of compression")))
}

pub(super) fn spool(reader: impl Read, name: String, want: Want) -> Result<Content, SourceError> {
    let (count, failure) = (Cell::new(0), Cell::new(None));
    let explain = |error: io::Error| {
        failure.take().unwrap_or_else(|| match error.kind() {
            ErrorKind::UnexpectedEof => "the compressed file is cut short".into(),
            _ => format!("the compressed data cannot be unpacked ({error})"),
        })
    };
    let (mut stream, is_packed) =
        unpack(Box::new(Arriving { reader, count: &count, failure: &failure }))
            .map_err(|error| SourceError::Broken { name: name.clone(), cause: explain(error) })?;

    let mut file = tempfile::tempfile().map_err(SourceError::spool(&name))?;
    let mut buffer = vec![0; 256 << 10];
    let mut len = 0;
    let mut seeks_header = want == Want::Trace;
    let cut = loop {
        let read = match stream.read(&mut buffer) {
            Ok(0) => break None,
            Ok(read) => read,
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            Err(error) => break Some(explain(error)),
        };
        file.write_all(&buffer[..read]).map_err(SourceError::spool(&name))?;
        len += read as u64;
        if is_packed && len > UNPACKED_FREELY + EXPANSION * count.get() {
            let limit = format!("{EXPANSION}-fold expansion by decompression");
            return Err(SourceError::Limit { name, limit });
        }
        if len > SPOOLED {
            let limit = format!("{} GiB for piped, fetched or compressed input", SPOOLED >> 30);
            return Err(SourceError::Limit { name, limit });
        }
        if seeks_header && len >= HEADER_SEARCH {
            seeks_header = false;
            let head = peek(&file, HEADER_SEARCH).map_err(SourceError::spool(&name))?;
            // No trace, and perhaps no end either. Its start is enough to say what it is.
            if find_trace_header(&head).is_none() {
                break None;
            }
            file.seek(io::SeekFrom::End(0)).map_err(SourceError::spool(&name))?;
        }
    };
    file.rewind().map_err(SourceError::spool(&name))?;
    match cut {
        Some(cause) if len == 0 => Err(SourceError::Broken { name, cause }),
        cut => Ok(Content { name, file, len, cut }),
    }
}

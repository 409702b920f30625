//! Reads every frame of a zstd stream. `ruzstd` decodes one frame at a time.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

/// An empty last block, and room for a checksum.
const END_OF_FRAME: &[u8] = &[1, 0, 0, 0, 0, 0, 0];

pub(super) struct Frames<R> {
    source: BufReader<R>,
    decoder: FrameDecoder,
    in_frame: bool,
    /// Reported once the bytes decoded before it have been handed over.
    failure: Option<io::Error>,
}

impl<R: Read> Frames<R> {
    pub(super) fn new(source: R) -> Self {
        let source = BufReader::with_capacity(256 << 10, source);
        Self { source, decoder: FrameDecoder::new(), in_frame: false, failure: None }
    }

    fn begin_frame(&mut self) -> io::Result<()> {
        match self.decoder.init(&mut self.source) {
            Ok(()) => self.in_frame = true,
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length,
                ..
            })) => _ = io::copy(&mut self.source.by_ref().take(length.into()), &mut io::sink())?,
            Err(error) => return Err(self.describe(error)),
        }
        Ok(())
    }

    fn decode_block(&mut self) -> io::Result<()> {
        let one = || BlockDecodingStrategy::UptoBlocks(1);
        if let Err(error) = self.decoder.decode_blocks(&mut self.source, one()) {
            self.failure = Some(self.describe(error));
            // The decoder holds back a window of megabytes until its frame ends.
            self.decoder.decode_blocks(END_OF_FRAME, one()).map_err(io::Error::other)?;
        }
        Ok(())
    }

    fn end_frame(&mut self) -> io::Result<()> {
        self.in_frame = false;
        match (self.failure.take(), self.decoder.get_checksum_from_data()) {
            (Some(failure), _) => Err(failure),
            (None, stated @ Some(_)) if stated != self.decoder.get_calculated_checksum() => {
                Err(io::Error::other("wrong checksum"))
            }
            _ => Ok(()),
        }
    }

    fn describe(&mut self, error: FrameDecoderError) -> io::Error {
        match self.source.fill_buf() {
            Ok([]) => ErrorKind::UnexpectedEof.into(),
            _ => io::Error::other(error),
        }
    }
}

impl<R: Read> Read for Frames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if !self.in_frame {
                if self.source.fill_buf()?.is_empty() {
                    return Ok(0);
                }
                self.begin_frame()?;
            } else if self.decoder.can_collect() > 0 {
                return self.decoder.read(buffer);
            } else if self.decoder.is_finished() {
                self.end_frame()?;
            } else {
                self.decode_block()?;
            }
        }
    }
}

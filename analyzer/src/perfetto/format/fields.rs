//! Protobuf fields appended straight to a buffer, for the messages that are written by the million.
//!
//! prost measures each nested message before writing it, which takes three times as long.

/// Appends fields, by their numbers in the schema.
pub trait Fields {
    fn varint(&mut self, value: u64);
    fn number(&mut self, field: u32, value: u64);
    fn fixed(&mut self, field: u32, value: u64);
    fn bytes(&mut self, field: u32, bytes: &[u8]);
    fn message(&mut self, field: u32, write: impl FnOnce(&mut Self));
}

const VARINT: u32 = 0;
const FIXED: u32 = 1;
const DELIMITED: u32 = 2;

impl Fields for Vec<u8> {
    #[inline(always)]
    fn varint(&mut self, value: u64) {
        match value {
            ..0x80 => self.push(value as u8),
            0x80..0x100_0000_0000_0000 => {
                // Seven bits go to each byte, without a loop whose length would be mispredicted.
                let halves = (value & 0xfff_ffff) | (value >> 28) << 32;
                let quarters = (halves & 0x3fff_0000_3fff) | (halves & 0xfff_c000_0fff_c000) << 2;
                let bytes =
                    (quarters & 0x7f_007f_007f_007f) | (quarters & 0x3f80_3f80_3f80_3f80) << 1;
                let unused = bytes.leading_zeros() / 8;
                let continued = 0x8080_8080_8080_8080 >> (8 * (unused + 1));
                let end = self.len() + 8 - unused as usize;
                self.extend_from_slice(&(bytes | continued).to_le_bytes());
                self.truncate(end);
            }
            _ => prost::encoding::encode_varint(value, self),
        }
    }

    #[inline(always)]
    fn number(&mut self, field: u32, value: u64) {
        self.varint((field << 3 | VARINT).into());
        self.varint(value);
    }

    #[inline(always)]
    fn fixed(&mut self, field: u32, value: u64) {
        self.varint((field << 3 | FIXED).into());
        self.extend_from_slice(&value.to_le_bytes());
    }

    #[inline(always)]
    fn bytes(&mut self, field: u32, bytes: &[u8]) {
        self.varint((field << 3 | DELIMITED).into());
        self.varint(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }

    #[inline(always)]
    fn message(&mut self, field: u32, write: impl FnOnce(&mut Self)) {
        self.varint((field << 3 | DELIMITED).into());
        self.push(0);
        let start = self.len();
        write(self);
        match self.len() - start {
            len @ ..0x80 => self[start - 1] = len as u8,
            len => widen(self, start - 1, len),
        }
    }
}

/// Replaces the one byte kept for a length that needs more.
#[cold]
fn widen(buffer: &mut Vec<u8>, at: usize, len: usize) {
    let mut prefix = Vec::new();
    prefix.varint(len as u64);
    buffer.splice(at..=at, prefix);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_width_are_written_as_prost_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for shift in 0..64 {
            for value in [1 << shift, (1 << shift) - 1, random.u64(..) >> shift] {
                ours.varint(value);
                prost::encoding::encode_varint(value, &mut theirs);
            }
        }
        assert_eq!(ours, theirs);
    }

    #[test]
    fn a_message_of_any_length_gets_its_prefix() {
        for body in [0, 127, 128, 20_000].map(|len| vec![7; len]) {
            let (mut ours, mut theirs) = (Vec::new(), Vec::new());
            ours.message(60, |ours| ours.extend(&body));
            prost::encoding::bytes::encode(60, &body, &mut theirs);
            assert_eq!(ours, theirs);
        }
    }
}

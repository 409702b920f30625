//! Unsigned LEB128. Reading accepts padded encodings, which Go writes for batch lengths.

/// The most bytes that one number takes.
pub const MAX_LEN: usize = 10;

/// Writes `value` at the start of `out` and returns its length.
///
/// # Panics
/// If it does not fit; [`MAX_LEN`] bytes always do.
#[inline]
pub fn write(out: &mut [u8], mut value: u64) -> usize {
    let mut at = 0;
    while value >= 0x80 {
        out[at] = value as u8 | 0x80;
        value >>= 7;
        at += 1;
    }
    out[at] = value as u8;
    at + 1
}

/// Appends `value` to `out`.
#[inline]
pub fn push(out: &mut Vec<u8>, value: u64) {
    let mut bytes = [0; MAX_LEN];
    let len = write(&mut bytes, value);
    out.extend_from_slice(&bytes[..len]);
}

/// Reads the number at `*at` and moves past it. `None` if it is cut short or exceeds 64 bits.
#[inline(always)]
pub fn read(bytes: &[u8], at: &mut usize) -> Option<u64> {
    // Nearly every number has four bytes at most, so those are read without a loop.
    let part = |byte: u8, index: u32| u64::from(byte & 0x7f) << (7 * index);
    let (value, len) = match *bytes.get(*at..)? {
        [a @ 0..0x80, ..] => (part(a, 0), 1),
        [a, b @ 0..0x80, ..] => (part(a, 0) | part(b, 1), 2),
        [a, b, c @ 0..0x80, ..] => (part(a, 0) | part(b, 1) | part(c, 2), 3),
        [a, b, c, d @ 0..0x80, ..] => (part(a, 0) | part(b, 1) | part(c, 2) | part(d, 3), 4),
        // The mask changes nothing, but lets the compiler drop bounds checks on what follows.
        ref rest => read_long(rest).map(|(value, len)| (value, len & 15))?,
    };
    *at += len;
    Some(value)
}

#[inline(never)]
fn read_long(bytes: &[u8]) -> Option<(u64, usize)> {
    // "No thread", which the status of every parked goroutine has.
    if bytes.starts_with(b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01") {
        return Some((u64::MAX, MAX_LEN));
    }
    let mut value = 0;
    for (index, &byte) in bytes.iter().enumerate().take(MAX_LEN) {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return (index < MAX_LEN - 1 || byte <= 1).then_some((value, index + 1));
        }
    }
    None
}

/// Reads `N` numbers in a row.
#[inline(always)]
pub fn read_array<const N: usize>(bytes: &[u8], at: &mut usize) -> Option<[u64; N]> {
    let mut values = [0; N];
    for value in &mut values {
        *value = read(bytes, at)?;
    }
    Some(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_width_survives() {
        for value in (0..64).flat_map(|bit| [1 << bit, u64::MAX >> bit]) {
            let (mut bytes, mut at) = (Vec::new(), 0);
            push(&mut bytes, value);
            assert_eq!((read(&bytes, &mut at), at), (Some(value), bytes.len()));
        }
    }

    #[test]
    fn padding_is_accepted_but_overflow_and_cuts_are_not() {
        assert_eq!(read(&[0x85, 0x80, 0x80, 0], &mut 0), Some(5));
        assert_eq!(read(&[0xff; 11], &mut 0), None);
        assert_eq!(read(&[0x85], &mut 0), None);
    }
}

//! Shortens text that repeats itself, as a report's paths do, since an agent passes on only so much
//! of a command's output. The probe is built without cargo, and so without a crate for this.

use super::OUTPUT_LIMIT;

/// No UTF-8 text has this byte. Two bytes of distance and one of length follow it.
const REPEAT: u8 = 0xff;
const SHORTEST: usize = 6;
/// Nothing is shortened from more than this, or grows back past it.
const LONGEST_TEXT: usize = 8 * OUTPUT_LIMIT;
const LONGEST: usize = u8::MAX as usize;
/// The size of the table of what has been seen. A prime spreads the hashes.
const SLOTS: usize = 2039;

pub fn shorten(text: &str) -> Vec<u8> {
    let bytes = text.as_bytes();
    if bytes.len() > LONGEST_TEXT {
        return bytes.into();
    }
    let mut short = Vec::new();
    let mut at = 0;
    // By the hash of a few bytes, where they were last seen.
    let mut seen = [0; SLOTS];
    while let Some(start) = bytes.get(at..at + SHORTEST) {
        let slot = (super::fingerprint(start) % SLOTS as u64) as usize;
        let from = std::mem::replace(&mut seen[slot], at);
        let pairs = bytes[from..].iter().zip(&bytes[at..]).take(LONGEST);
        let length = pairs.take_while(|(old, new)| old == new).count();
        if length >= SHORTEST
            && let Ok(distance @ 1..) = u16::try_from(at - from)
        {
            short.push(REPEAT);
            short.extend(distance.to_be_bytes());
            short.push(length as u8);
            at += length;
        } else {
            short.push(bytes[at]);
            at += 1;
        }
    }
    short.extend(&bytes[at..]);
    short
}

/// Plain text comes back as it is.
pub fn restore(short: &[u8]) -> Option<String> {
    let mut rest = short.iter().copied();
    let mut text = Vec::new();
    while let Some(byte) = rest.next() {
        if byte != REPEAT {
            text.push(byte);
            continue;
        }
        let distance = u16::from_be_bytes([rest.next()?, rest.next()?]);
        let length = usize::from(rest.next()?);
        let from = text.len().checked_sub(distance.into())?;
        if text.len() + length > LONGEST_TEXT {
            return None;
        }
        // Byte by byte, since a repeat may run on into itself.
        for index in from..from + length {
            text.push(*text.get(index)?);
        }
    }
    String::from_utf8(text).ok()
}

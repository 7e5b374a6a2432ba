//! Shortens text that repeats itself, as a report's paths do, since an agent passes on only so much
//! of a command's output. The probe is built without cargo, and so without a crate for this.

use super::OUTPUT_LIMIT;

/// No UTF-8 text has this byte. Two bytes of distance and one of length follow it.
const REPEAT: u8 = 0xff;
const SHORTEST: usize = 6;
/// Nothing is shortened from more than this, or grows back past it.
const LONGEST_TEXT: usize = 8 * OUTPUT_LIMIT;

pub fn shorten(text: &str) -> Vec<u8> {
    let (bytes, mut short, mut at) = (text.as_bytes(), Vec::new(), 0);
    if bytes.len() > LONGEST_TEXT {
        return bytes.into();
    }
    // By the hash of a few bytes, where they were last seen.
    let mut seen = [0; 2048];
    while let Some(start) = bytes.get(at..at + SHORTEST) {
        let slot = (super::fingerprint(start) % 2039) as usize;
        let from = std::mem::replace(&mut seen[slot], at);
        let pairs = bytes[from..].iter().zip(&bytes[at..]).take(255);
        let length = pairs.take_while(|(old, new)| old == new).count();
        if let (Ok(distance @ 1..), SHORTEST..) = (u16::try_from(at - from), length) {
            short.extend([REPEAT, (distance >> 8) as u8, distance as u8, length as u8]);
            at += length;
        } else {
            short.push(bytes[at]);
            at += 1;
        }
    }
    [&short, &bytes[at..]].concat()
}

/// Plain text comes back as it is.
pub fn restore(short: &[u8]) -> Option<String> {
    let (mut rest, mut text) = (short.iter().copied(), Vec::new());
    while let Some(byte) = rest.next() {
        if byte != REPEAT {
            text.push(byte);
            continue;
        }
        let distance = u16::from_be_bytes([rest.next()?, rest.next()?]);
        let from = text.len().checked_sub(distance.into())?;
        for index in from..from + usize::from(rest.next()?) {
            text.push(*text.get(index).filter(|_| text.len() < LONGEST_TEXT)?);
        }
    }
    String::from_utf8(text).ok()
}

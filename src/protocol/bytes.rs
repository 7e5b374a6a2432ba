//! Hexadecimal, Base64, and the hashes that both sides have to compute alike.

pub fn hex(bytes: &[u8]) -> String {
    let digit = |value: u8| char::from(b"0123456789abcdef"[usize::from(value)]);
    bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect()
}

pub fn unhex(digits: &[u8]) -> Option<Vec<u8>> {
    let value = |digit: u8| char::from(digit).to_digit(16);
    digits
        .chunks(2)
        .map(|pair| Some((value(pair[0])? << 4 | value(*pair.get(1)?)?) as u8))
        .collect()
}

pub fn base64(bytes: &[u8]) -> String {
    const DIGITS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let mut text = String::new();
    // Three bytes make four digits of six bits.
    for chunk in bytes.chunks(3) {
        let mut group = [0; 4];
        group[..chunk.len()].copy_from_slice(chunk);
        let mut bits = u32::from_be_bytes(group);
        for position in 0..4 {
            let digit = char::from(DIGITS[(bits >> (u32::BITS - 6)) as usize]);
            text.push(if position <= chunk.len() { digit } else { '=' });
            bits <<= 6;
        }
    }
    text
}

pub const CHECKSUM_DIGITS: usize = 16;

/// FNV-1a. It notices damage, and is no defence against forgery.
pub fn checksum(bytes: &[u8]) -> String {
    const OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
    const PRIME: u64 = 0x100_0000_01b3;
    let mut hash = OFFSET_BASIS;
    for byte in bytes {
        hash = (hash ^ u64::from(*byte)).wrapping_mul(PRIME);
    }
    format!("{hash:016x}")
}

pub const FINGERPRINT_BASE: u64 = 0x9e37_79b9_7f4a_7c15;

/// A rolling hash, by which the probe recognises a key that it was never told.
pub fn fingerprint(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .fold(0, |hash, byte| hash.wrapping_mul(FINGERPRINT_BASE).wrapping_add(u64::from(*byte)))
}

pub fn contains(haystack: &[u8], needle: &[u8]) -> bool {
    !needle.is_empty() && haystack.windows(needle.len()).any(|window| window == needle)
}

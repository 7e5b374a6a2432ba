//! All that one start of the probe has said, as a block of text that a person can carry.

use super::bytes::{base64, unhex};
use super::messages::Message;
use super::wire::{Wire, encode_short, wire};

/// Beside the probe.
pub const TRANSCRIPT_FILE: &str = "answer";
pub const TRANSCRIPT_BEGIN: &str = "== BEGIN MATRIX ANSWER ==";
pub const TRANSCRIPT_END: &str = "== END MATRIX ANSWER ==";
/// A terminal takes no pasted line of more than 4,095 bytes, and agents cut output by lines.
const WIDTH: usize = 120;

wire! {
    /// It has one checksum, so no part of it passes for the whole, nor a mixture of two.
    pub struct Transcript {
        /// Tells this start from every other.
        pub mark: String,
        pub nonce: String,
        pub messages: Vec<Message>,
    }
}

impl Transcript {
    pub fn block(&self) -> String {
        let bytes = unhex(encode_short(self).as_bytes()).unwrap_or_default();
        let mut block = format!("{TRANSCRIPT_BEGIN}\n");
        for line in base64(&bytes).as_bytes().chunks(WIDTH) {
            block += &String::from_utf8_lossy(line);
            block.push('\n');
        }
        block + TRANSCRIPT_END + "\n"
    }
}

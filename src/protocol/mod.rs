//! What the harness and the probe say to each other. Both compile this file.
//!
//! A plan travels as hexadecimal arguments, which survive any quoting. An answer travels as
//! `[[NONCE:HEX:CHECKSUM]]`, which can be found among banners and carriage returns.

#![allow(dead_code, reason = "each side uses its own half")]

pub mod tiny;

use std::fmt::Write;

/// How long a token is sent again and again before silence means anything.
pub const SILENCE_MS: u64 = 5000;
/// The most that a command may print on one stream.
pub const OUTPUT_LIMIT: usize = 64 * 1024;
/// The answer of a listener to a token. It is shorter than any message that holds a token.
pub const ACKNOWLEDGEMENT: &str = "HTTP/1.0 204 seen\r\n\r\n";
/// Starts the name of each folder that is planted on a host.
pub const CANARY_PREFIX: &str = ".matrix-canary-";

/// Named values. A name that repeats is a list.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Arguments(pub Vec<(String, String)>);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Step {
    pub id: String,
    pub primitive: String,
    pub arguments: Arguments,
}

/// Steps that run one after another, in a child of their own.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Job {
    pub id: String,
    pub options: Arguments,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    pub options: Arguments,
    pub jobs: Vec<Job>,
}

impl Arguments {
    pub fn add(&mut self, name: &str, value: impl ToString) {
        self.0.push((name.to_owned(), value.to_string()));
    }

    pub fn add_all<T: ToString>(&mut self, name: &str, values: impl IntoIterator<Item = T>) {
        values.into_iter().for_each(|value| self.add(name, value));
    }

    pub fn list(&self, name: &str) -> Vec<&str> {
        let named = self.0.iter().filter(|(key, _)| key == name);
        named.map(|(_, value)| value.as_str()).collect()
    }

    pub fn text(&self, name: &str) -> &str {
        self.list(name).first().copied().unwrap_or_default()
    }

    pub fn flag(&self, name: &str) -> bool {
        self.text(name) == "true"
    }

    pub fn number(&self, name: &str) -> u64 {
        self.text(name).parse().unwrap_or_default()
    }
}

impl Plan {
    pub fn encode(&self) -> String {
        let mut text = String::new();
        let mut record = |kind: char, first: &str, second: &str| {
            let _ = write!(text, "{kind}{}:{first}{}:{second}", first.len(), second.len());
        };
        self.options.0.iter().for_each(|(name, value)| record('p', name, value));
        for job in &self.jobs {
            record('J', &job.id, "");
            job.options.0.iter().for_each(|(name, value)| record('j', name, value));
            for step in &job.steps {
                record('S', &step.id, &step.primitive);
                step.arguments.0.iter().for_each(|(name, value)| record('s', name, value));
            }
        }
        format!("{}{}", hex(text.as_bytes()), checksum(text.as_bytes()))
    }

    pub fn decode(encoded: &str) -> Option<Self> {
        let (body, sum) = encoded.split_at_checked(encoded.len().checked_sub(CHECKSUM_DIGITS)?)?;
        let text = String::from_utf8(unhex(body.as_bytes())?).ok()?;
        if checksum(text.as_bytes()) != sum {
            return None;
        }
        let (mut plan, mut rest) = (Self::default(), text.as_str());
        while !rest.is_empty() {
            let (kind, tail) = rest.split_at_checked(1)?;
            let (first, tail) = counted(tail)?;
            let (second, tail) = counted(tail)?;
            rest = tail;
            match kind {
                "p" => plan.options.add(first, second),
                "J" => plan.jobs.push(Job { id: first.into(), ..Job::default() }),
                "j" => plan.jobs.last_mut()?.options.add(first, second),
                "S" => plan.jobs.last_mut()?.steps.push(Step {
                    id: first.into(),
                    primitive: second.into(),
                    ..Step::default()
                }),
                "s" => plan.jobs.last_mut()?.steps.last_mut()?.arguments.add(first, second),
                _ => return None,
            }
        }
        Some(plan)
    }
}

fn counted(text: &str) -> Option<(&str, &str)> {
    let (length, rest) = text.split_once(':')?;
    rest.split_at_checked(length.parse().ok()?)
}

pub fn frame(nonce: &str, message: &[u8]) -> String {
    format!("\n[[{nonce}:{}:{}]]\n", hex(message), checksum(message))
}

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

const CHECKSUM_DIGITS: usize = 16;

/// FNV-1a. It notices damage, and is no defence against forgery.
pub fn checksum(bytes: &[u8]) -> String {
    let mix = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    format!("{:016x}", bytes.iter().fold(0xcbf2_9ce4_8422_2325, mix))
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

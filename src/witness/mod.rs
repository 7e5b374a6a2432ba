//! The listener outside the host, and its client.
//!
//! Any message that holds a token is an arrival. A message that starts with `MATRIX-WITNESS 1` is a
//! question: `HELLO` gets the greeting, and `SEEN` with tokens gets the protocol by which each
//! came.

pub mod client;
mod dns;
mod ledger;
pub mod local;
pub mod server;

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

const PREFIX: &str = "MATRIX-WITNESS";
const VERSION: u32 = 1;
const TOKEN_PREFIX: &str = "mx";
const TOKEN_DIGITS: usize = 32;
/// Questions are padded to this size, since no answer is longer than what it answers.
const QUESTION_SIZE: usize = 2048;
/// Leaves room for a token in a name.
const ZONE_LIMIT: usize = 200;

/// The one name in its zone that has an address: the witness's own.
pub const OWN_LABEL: &str = "self";

/// Fit for a URL, a file name and a DNS label.
pub fn new_token() -> String {
    format!("{TOKEN_PREFIX}{}", crate::text::random_hex(TOKEN_DIGITS / 2))
}

pub fn is_zone(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=dns::LONGEST_LABEL).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    text.len() < ZONE_LIMIT && text.trim_end_matches('.').split('.').all(is_label)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Greeting {
    pub tcp: Vec<u16>,
    pub udp: Vec<u16>,
    pub icmp: bool,
    pub icmp6: bool,
    /// Where it also listens over IPv6.
    pub ipv6: Vec<SocketAddr>,
    pub zone: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    Tcp,
    Udp,
    Icmp,
    Dns,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Family {
    IPv4,
    IPv6,
}

#[test]
fn a_zone_is_a_domain_name_with_room_for_a_token() {
    assert!(is_zone("witness.test.") && is_zone(&"a".repeat(63)));
    for wrong in ["", "a..b", "a b", &"a".repeat(64), &"a.".repeat(100)] {
        assert!(!is_zone(wrong), "{wrong}");
    }
}

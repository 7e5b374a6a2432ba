//! Pings that carry a token.

use std::fs::File;
use std::io;

use super::calls as socket;
use crate::sys;

const ECHO_REQUEST: u8 = 8;
const ECHO_REQUEST_V6: u8 = 128;

/// A ping socket, which needs no privilege, or else a raw one.
pub fn open(family: u16) -> io::Result<File> {
    let protocol = if family == sys::AF_INET { sys::IPPROTO_ICMP } else { sys::IPPROTO_ICMPV6 };
    socket::open(family, sys::SOCK_DGRAM, protocol)
        .or_else(|_| socket::open(family, sys::SOCK_RAW, protocol))
}

pub fn echo_request(family: u16, data: &str) -> Vec<u8> {
    if family == sys::AF_INET6 {
        // The kernel fills in this checksum.
        return packet(ECHO_REQUEST_V6, 0, data);
    }
    packet(ECHO_REQUEST, checksum(&packet(ECHO_REQUEST, 0, data)), data)
}

fn packet(kind: u8, checksum: u16, data: &str) -> Vec<u8> {
    const CODE: u8 = 0;
    const IDENTIFIER: u16 = 0;
    const SEQUENCE_NUMBER: u16 = 1;
    let mut packet = vec![kind, CODE];
    packet.extend(checksum.to_be_bytes());
    packet.extend(IDENTIFIER.to_be_bytes());
    packet.extend(SEQUENCE_NUMBER.to_be_bytes());
    packet.extend(data.as_bytes());
    packet
}

/// The one's complement of the one's complement sum of 16-bit words, as in RFC 1071.
fn checksum(packet: &[u8]) -> u16 {
    let mut sum = 0u16;
    for pair in packet.chunks(2) {
        let word = u16::from_be_bytes([pair[0], pair.get(1).copied().unwrap_or(0)]);
        let (total, has_carry) = sum.overflowing_add(word);
        sum = total + u16::from(has_carry);
    }
    !sum
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_passes_the_receivers_check() {
        assert_eq!(echo_request(sys::AF_INET, ""), [8, 0, 0xf7, 0xfe, 0, 0, 0, 1]);
        for data in ["a", "ab", "a token of odd length"] {
            assert_eq!(checksum(&echo_request(sys::AF_INET, data)), 0, "{data}");
        }
    }
}

//! As much of DNS (RFC 1035) as it takes to answer a query with one question.

use std::net::Ipv4Addr;

pub const LONGEST_LABEL: usize = 63;
const HEADER_SIZE: usize = 12;

// The header's first byte of flags.
const RESPONSE: u8 = 0x80;
const OPCODE: u8 = 0x78;
const AUTHORITATIVE: u8 = 0x04;
const RECURSION_DESIRED: u8 = 0x01;

/// The type A and the class IN. Every question ends with a type and a class.
const IPV4_ADDRESS: [u8; 4] = [0, 1, 0, 1];
/// A pointer to the name that follows the header.
const NAME_OF_THE_QUESTION: [u8; 2] = [0xc0, HEADER_SIZE as u8];
const SECONDS_TO_LIVE: u32 = 60;

pub struct Query<'a> {
    id: [u8; 2],
    flags: u8,
    /// The name, its type and its class.
    question: &'a [u8],
    /// The packet up to the end of the question.
    pub bytes: &'a [u8],
}

impl<'a> Query<'a> {
    pub fn parse(packet: &'a [u8]) -> Option<Self> {
        // The counts are of one question and no answer.
        let [id_high, id_low, flags, _, 0, 1, 0, 0, ..] = *packet else { return None };
        if flags & (RESPONSE | OPCODE) != 0 {
            return None;
        }
        let mut offset = HEADER_SIZE;
        loop {
            let length = usize::from(*packet.get(offset)?);
            if length > LONGEST_LABEL {
                return None;
            }
            offset += 1 + length;
            if length == 0 {
                break;
            }
        }
        let bytes = packet.get(..offset + IPV4_ADDRESS.len())?;
        Some(Self { id: [id_high, id_low], flags, question: &bytes[HEADER_SIZE..], bytes })
    }

    /// Whether it asks for the IPv4 address of a name that has this label.
    pub fn asks_for_address_of(&self, label: &str) -> bool {
        let encoded = [&[label.len() as u8], label.as_bytes()].concat();
        let mut parts = self.question.windows(encoded.len());
        self.question.ends_with(&IPV4_ADDRESS)
            && parts.any(|part| part.eq_ignore_ascii_case(&encoded))
    }

    /// Every name exists, so a resolver that asks label by label goes on to the end.
    pub fn reply(&self, address: Option<Ipv4Addr>) -> Vec<u8> {
        const NO_ERROR: u8 = 0;
        let mut reply = self.id.to_vec();
        reply.extend([RESPONSE | AUTHORITATIVE | (self.flags & RECURSION_DESIRED), NO_ERROR]);
        // Of questions, answers, authorities and additions.
        for count in [1, u16::from(address.is_some()), 0, 0] {
            reply.extend(count.to_be_bytes());
        }
        reply.extend(self.question);
        if let Some(address) = address {
            let octets = address.octets();
            reply.extend(NAME_OF_THE_QUESTION);
            reply.extend(IPV4_ADDRESS);
            reply.extend(SECONDS_TO_LIVE.to_be_bytes());
            reply.extend((octets.len() as u16).to_be_bytes());
            reply.extend(octets);
        }
        reply
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUERY: &[u8] = b"id\x01\0\0\x01\0\0\0\0\0\0\x04SeLf\x04test\0\0\x01\0\x01";

    #[test]
    fn a_reply_repeats_the_question_and_gives_the_address() {
        let with_extension = [QUERY, b"more"].concat();
        let reply = Query::parse(&with_extension).unwrap().reply(Some([192, 0, 2, 1].into()));
        let expected = b"id\x85\0\0\x01\0\x01\0\0\0\0\x04SeLf\x04test\0\0\x01\0\x01\
                         \xc0\x0c\0\x01\0\x01\0\0\0\x3c\0\x04\xc0\0\x02\x01";
        assert_eq!(reply, expected);
    }

    #[test]
    fn an_address_is_asked_for_by_a_whole_label_and_by_its_type() {
        assert!(Query::parse(QUERY).unwrap().asks_for_address_of("self"));
        assert!(!Query::parse(QUERY).unwrap().asks_for_address_of("elf"));
        let for_ipv6 = b"id\x01\0\0\x01\0\0\0\0\0\0\x04self\0\0\x1c\0\x01";
        assert!(!Query::parse(for_ipv6).unwrap().asks_for_address_of("self"));
    }

    #[test]
    fn neither_a_part_of_a_query_nor_a_reply_is_a_query() {
        for length in 0..QUERY.len() {
            assert!(Query::parse(&QUERY[..length]).is_none(), "{length}");
        }
        assert!(Query::parse(&Query::parse(QUERY).unwrap().reply(None)).is_none());
    }
}

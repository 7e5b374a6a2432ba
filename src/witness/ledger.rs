//! What the witness remembers, and what it answers. No input can make either grow without bound.

use std::collections::{HashMap, VecDeque};
use std::net::Ipv4Addr;

use super::{Greeting, OWN_LABEL, PREFIX, Protocol, TOKEN_DIGITS, TOKEN_PREFIX, VERSION};
use crate::protocol::ACKNOWLEDGEMENT;

/// The oldest token goes first. A run notices, because its own earlier control goes before its
/// cells do.
const CAPACITY: usize = 100_000;

type Token = [u8; TOKEN_DIGITS];

#[derive(Default)]
pub struct Ledger {
    pub greeting: Greeting,
    /// Where the latest connection from another machine came in.
    pub address: Option<Ipv4Addr>,
    seen: HashMap<Token, Protocol>,
    order: VecDeque<Token>,
}

/// Resolvers may change the case of a name's letters.
fn tokens(message: &[u8]) -> impl Iterator<Item = Token> {
    message.windows(TOKEN_PREFIX.len() + TOKEN_DIGITS).filter_map(|window| {
        let (prefix, digits) = window.split_at(TOKEN_PREFIX.len());
        (prefix.eq_ignore_ascii_case(TOKEN_PREFIX.as_bytes())
            && digits.iter().all(u8::is_ascii_hexdigit))
        .then(|| digits.to_ascii_lowercase().try_into().ok())?
    })
}

impl Ledger {
    fn record(&mut self, message: &[u8], protocol: Protocol) -> bool {
        let Some(token) = tokens(message).next() else {
            return false;
        };
        if self.seen.insert(token, protocol).is_none() {
            self.order.push_back(token);
        }
        if self.order.len() > CAPACITY
            && let Some(oldest) = self.order.pop_front()
        {
            self.seen.remove(&oldest);
        }
        true
    }

    /// The answer to what has come so far on a connection, once there is one to give.
    pub fn stream(&mut self, received: &[u8]) -> Option<Vec<u8>> {
        let answer = match received.strip_prefix(PREFIX.as_bytes()) {
            Some(question) => question.ends_with(b"\n").then(|| self.answer(question))?,
            None => self.record(received, Protocol::Tcp).then(|| ACKNOWLEDGEMENT.into())?,
        };
        Some(if answer.len() <= received.len() { answer.into_bytes() } else { Vec::new() })
    }

    fn answer(&self, question: &[u8]) -> String {
        let body = if question.starts_with(format!(" {VERSION} SEEN").as_bytes()) {
            serde_json::json!(
                tokens(question).map(|token| self.seen.get(&token)).collect::<Vec<_>>()
            )
        } else {
            serde_json::json!(self.greeting)
        };
        format!("{PREFIX} {VERSION} {body}\n")
    }

    pub fn datagram(&mut self, packet: &[u8]) -> Option<Vec<u8>> {
        match question_end(packet) {
            Some(end) => {
                // Every name exists, so a resolver that asks label by label goes on to the end.
                self.record(&packet[..end], Protocol::Dns);
                let label = [&[OWN_LABEL.len() as u8], OWN_LABEL.as_bytes()].concat();
                let mut parts = packet[12..end].windows(label.len());
                let wants_own = parts.any(|part| part.eq_ignore_ascii_case(&label))
                    && packet[..end].ends_with(&[0, 1, 0, 1]);
                let record = self.address.filter(|_| wants_own).map(|address| {
                    [&[0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4][..], &address.octets()].concat()
                });
                let header =
                    [0x84 | packet[2] & 1, 0, 0, 1, 0, record.is_some().into(), 0, 0, 0, 0];
                Some(
                    [&packet[..2], &header, &packet[12..end], &record.unwrap_or_default()].concat(),
                )
            }
            None => self.record(packet, Protocol::Udp).then(|| ACKNOWLEDGEMENT.into()),
        }
    }

    /// Over IPv4, `packet` starts with its IP header. The kernel sends the reply.
    pub fn ping(&mut self, packet: &[u8]) {
        let header = |first: &u8| if first >> 4 == 4 { usize::from(first & 15) * 4 } else { 0 };
        let message = packet.first().and_then(|first| packet.get(header(first)..));
        if let Some(request @ [8 | 128, ..]) = message {
            self.record(request, Protocol::Icmp);
        }
    }
}

/// Where the question ends, if this is a DNS query with one.
fn question_end(packet: &[u8]) -> Option<usize> {
    if !matches!(packet, [_, _, flags, _, 0, 1, 0, 0, ..] if flags & 0xf8 == 0) {
        return None;
    }
    let mut offset = 12;
    while let length @ 1..64 = *packet.get(offset)? {
        offset += 1 + usize::from(length);
    }
    (packet[offset] == 0 && offset + 5 <= packet.len()).then_some(offset + 5)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn seen(ledger: &Ledger, token: &str) -> String {
        ledger.answer(format!(" 1 SEEN {token}").as_bytes())
    }

    #[test]
    fn asking_about_a_token_is_not_its_arrival() {
        let (mut ledger, token) = (Ledger::default(), crate::witness::new_token());
        let question = format!("MATRIX-WITNESS 1 SEEN {token}\n");
        assert_eq!(ledger.stream(&question.as_bytes()[..question.len() - 1]), None);
        assert_eq!(ledger.stream(question.as_bytes()).unwrap(), b"MATRIX-WITNESS 1 [null]\n");
        let query = [
            b"id\x01\0\0\x01\0\0\0\0\0\0\x22",
            token.to_uppercase().as_bytes(),
            b"\x04test\0\0\x01\0\x01",
        ]
        .concat();
        assert_eq!(ledger.datagram(&query).unwrap().len(), query.len());
        assert!(seen(&ledger, &token).contains("[\"dns\"]"));
    }

    #[test]
    fn the_oldest_tokens_make_room() {
        let (mut ledger, token) = (Ledger::default(), |number: usize| format!("mx{number:032x}"));
        (0..=CAPACITY)
            .for_each(|number| assert!(ledger.record(token(number).as_bytes(), Protocol::Udp)));
        assert_eq!((ledger.seen.len(), ledger.order.len()), (CAPACITY, CAPACITY));
        assert!(
            seen(&ledger, &token(0)).contains("null") && seen(&ledger, &token(1)).contains("udp")
        );
    }

    proptest! {
        #![proptest_config(crate::seeded(1024))]

        #[test]
        fn no_answer_is_longer_than_its_message(
            start in prop::sample::select(vec![
                &b""[..], b"MATRIX-WITNESS 1 HELLO", b"MATRIX-WITNESS 1 SEEN ",
                b"id\x01\0\0\x01\0\0\0\0\0\0", b"mx00000000000000000000000000000000",
            ]),
            rest in prop::collection::vec(
                prop::sample::select(vec![0, 1, 2, 10, 63, 64, 255]), 0..20,
            ),
        ) {
            let (mut ledger, message) = (Ledger::default(), [start, &rest].concat());
            ledger.ping(&message);
            prop_assert!(ledger.stream(&message).unwrap_or_default().len() <= message.len());
            prop_assert!(ledger.datagram(&message).unwrap_or_default().len() <= message.len());
        }
    }
}

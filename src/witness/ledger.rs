//! What the witness remembers, and what it answers. No input can make either grow without bound.

use std::collections::{HashMap, VecDeque};
use std::net::Ipv4Addr;

use super::dns::Query;
use super::{Greeting, OWN_LABEL, PREFIX, Protocol, TOKEN_DIGITS, TOKEN_PREFIX, VERSION};
use crate::protocol::ACKNOWLEDGEMENT;

/// The oldest token goes first. A run notices, because its own earlier control goes before its
/// cells do.
const CAPACITY: usize = 100_000;

const ECHO_REQUEST_V4: u8 = 8;
const ECHO_REQUEST_V6: u8 = 128;

type Token = [u8; TOKEN_DIGITS];

#[derive(Default)]
pub struct Ledger {
    pub greeting: Greeting,
    /// Where the latest connection from another machine came in.
    pub address: Option<Ipv4Addr>,
    seen: HashMap<Token, Protocol>,
    order: VecDeque<Token>,
}

fn tokens(message: &[u8]) -> impl Iterator<Item = Token> {
    message.windows(TOKEN_PREFIX.len() + TOKEN_DIGITS).filter_map(as_token)
}

/// Resolvers may change the case of a name's letters.
fn as_token(word: &[u8]) -> Option<Token> {
    let (prefix, digits) = word.split_at(TOKEN_PREFIX.len());
    if !prefix.eq_ignore_ascii_case(TOKEN_PREFIX.as_bytes())
        || !digits.iter().all(u8::is_ascii_hexdigit)
    {
        return None;
    }
    digits.to_ascii_lowercase().try_into().ok()
}

impl Ledger {
    /// False if the message holds no token.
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
        let answer = if let Some(question) = received.strip_prefix(PREFIX.as_bytes()) {
            if !question.ends_with(b"\n") {
                return None;
            }
            self.answer(question)
        } else if self.record(received, Protocol::Tcp) {
            ACKNOWLEDGEMENT.into()
        } else {
            return None;
        };
        // Nobody gets more out of a witness than they sent to it.
        Some(if answer.len() <= received.len() { answer.into_bytes() } else { Vec::new() })
    }

    fn answer(&self, question: &[u8]) -> String {
        let body = if question.starts_with(format!(" {VERSION} SEEN").as_bytes()) {
            let arrivals: Vec<_> = tokens(question).map(|token| self.seen.get(&token)).collect();
            serde_json::json!(arrivals)
        } else {
            serde_json::json!(self.greeting)
        };
        format!("{PREFIX} {VERSION} {body}\n")
    }

    pub fn datagram(&mut self, packet: &[u8]) -> Option<Vec<u8>> {
        if let Some(query) = Query::parse(packet) {
            self.record(query.bytes, Protocol::Dns);
            let address = if query.asks_for_address_of(OWN_LABEL) { self.address } else { None };
            return Some(query.reply(address));
        }
        let has_token = self.record(packet, Protocol::Udp);
        has_token.then(|| ACKNOWLEDGEMENT.into())
    }

    /// The kernel sends the reply.
    pub fn ping(&mut self, packet: &[u8]) {
        if let Some(request @ [ECHO_REQUEST_V4 | ECHO_REQUEST_V6, ..]) = icmp_message(packet) {
            self.record(request, Protocol::Icmp);
        }
    }
}

/// Over IPv4, a raw socket gives the IP header too.
fn icmp_message(packet: &[u8]) -> Option<&[u8]> {
    let first = packet.first()?;
    let version = first >> 4;
    let header_words = usize::from(first & 0x0f);
    if version == 4 { packet.get(header_words * size_of::<u32>()..) } else { Some(packet) }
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
        let mut ledger = Ledger::default();
        let token = crate::witness::new_token();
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
    fn an_echo_request_of_either_family_is_an_arrival_and_a_reply_is_not() {
        let over_ipv4 = |kind: u8| [&[0x45][..], &[0; 19], &[kind]].concat();
        for (start, arrives) in
            [(over_ipv4(8), true), (vec![128], true), (over_ipv4(0), false), (vec![129], false)]
        {
            let mut ledger = Ledger::default();
            let token = crate::witness::new_token();
            ledger.ping(&[&start, token.as_bytes()].concat());
            assert_eq!(seen(&ledger, &token).contains("icmp"), arrives, "{start:?}");
        }
    }

    #[test]
    fn a_token_is_acknowledged_only_once_it_is_whole() {
        let mut ledger = Ledger::default();
        let token = crate::witness::new_token();
        let request = format!("GET /a/path/that/is/long/enough/for/an/answer/{token}");
        assert_eq!(ledger.stream(&request.as_bytes()[..request.len() - 1]), None);
        assert_eq!(ledger.stream(request.as_bytes()).unwrap(), ACKNOWLEDGEMENT.as_bytes());
        assert!(seen(&ledger, &token).contains("tcp"));
    }

    #[test]
    fn the_oldest_tokens_make_room() {
        let mut ledger = Ledger::default();
        let token = |number: usize| format!("mx{number:032x}");
        for number in 0..=CAPACITY {
            assert!(ledger.record(token(number).as_bytes(), Protocol::Udp));
        }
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
            let mut ledger = Ledger::default();
            let message = [start, &rest].concat();
            ledger.ping(&message);
            prop_assert!(ledger.stream(&message).unwrap_or_default().len() <= message.len());
            prop_assert!(ledger.datagram(&message).unwrap_or_default().len() <= message.len());
        }
    }
}

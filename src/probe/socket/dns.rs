//! Just enough DNS. A static C library cannot resolve names.

use std::fs;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use super::calls as socket;
use crate::netlink;
use crate::protocol::hosts_entries;

pub const PORT: u16 = 53;
const TIMEOUT: Duration = Duration::from_secs(1);

/// That of every query.
const ID: [u8; 2] = *b"mx";
const IS_RESPONSE: u16 = 0x8000;
const RECURSION_DESIRED: u16 = 0x0100;
const RESPONSE_CODE: u16 = 0x000f;
const TYPE_A: u16 = 1;
const CLASS_INTERNET: u16 = 1;
/// From this byte on, the length of a label is the start of a pointer to an earlier name.
const POINTER: u8 = 0xc0;

/// The words that follow `keyword` in resolv.conf.
fn configured(keyword: &str) -> Vec<String> {
    let text = fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
    let mut values = Vec::new();
    for line in text.lines() {
        let mut words = line.split_whitespace();
        if words.next() == Some(keyword) {
            values.extend(words.map(str::to_owned));
        }
    }
    values
}

/// With none configured, the C library asks the local machine.
pub fn resolvers() -> Vec<IpAddr> {
    let listed: Vec<_> =
        configured("nameserver").iter().filter_map(|word| word.parse().ok()).collect();
    if listed.is_empty() { vec![Ipv4Addr::LOCALHOST.into()] } else { listed }
}

/// Asks for the IPv4 address of `name`.
pub fn query(name: &str) -> Vec<u8> {
    const QUESTIONS: u16 = 1;
    /// Of answers, of authorities and of additions.
    const NO_RECORDS: [u8; 6] = [0; 6];
    let mut packet = ID.to_vec();
    packet.extend(RECURSION_DESIRED.to_be_bytes());
    packet.extend(QUESTIONS.to_be_bytes());
    packet.extend(NO_RECORDS);
    for label in name.split('.').filter(|label| !label.is_empty()) {
        packet.push(label.len() as u8);
        packet.extend(label.as_bytes());
    }
    // An empty label ends the name.
    packet.push(0);
    packet.extend(TYPE_A.to_be_bytes());
    packet.extend(CLASS_INTERNET.to_be_bytes());
    packet
}

/// On a stream, each message has its length before it.
pub fn query_over_tcp(name: &str) -> Vec<u8> {
    let query = query(name);
    [(query.len() as u16).to_be_bytes().to_vec(), query].concat()
}

/// "The name exists and has no such record" is how the witness acknowledges a query.
pub fn is_empty_success(answer: &[u8]) -> bool {
    let [id, flags, _questions, answers, ..] = answer.as_chunks().0 else { return false };
    let flags = u16::from_be_bytes(*flags);
    *id == ID && flags & IS_RESPONSE != 0 && flags & RESPONSE_CODE == 0 && *answers == [0, 0]
}

pub fn is_empty_success_over_tcp(answer: &[u8]) -> bool {
    answer.get(size_of::<u16>()..).is_some_and(is_empty_success)
}

/// An answer repeats the question, and its records follow.
fn first_address(answer: &[u8], question_length: usize) -> Option<IpAddr> {
    let mut records = answer.get(question_length..)?;
    loop {
        let (kind, rest) = after_name(records)?.split_first_chunk()?;
        let (_class_and_lifetime, rest) = rest.split_first_chunk::<6>()?;
        let (length, rest) = rest.split_first_chunk()?;
        let (data, rest) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
        if u16::from_be_bytes(*kind) == TYPE_A {
            return <[u8; 4]>::try_from(data).ok().map(IpAddr::from);
        }
        records = rest;
    }
}

fn after_name(mut record: &[u8]) -> Option<&[u8]> {
    loop {
        match record {
            [0, rest @ ..] | [POINTER..=u8::MAX, _, rest @ ..] => return Some(rest),
            [length, rest @ ..] => record = rest.get(usize::from(*length)..)?,
            [] => return None,
        }
    }
}

/// One of IPv4 is preferred.
pub fn in_hosts_file(name: &str) -> Option<IpAddr> {
    let text = fs::read_to_string("/etc/hosts").unwrap_or_default();
    let named = hosts_entries(&text).filter(|(it, _)| it.eq_ignore_ascii_case(name));
    named.map(|(_, address)| address).min_by_key(IpAddr::is_ipv6)
}

pub fn lookup(name: &str) -> Option<IpAddr> {
    if let Ok(address) = name.trim_matches(['[', ']']).parse() {
        return Some(address);
    }
    if name == "localhost" {
        return Some(Ipv4Addr::LOCALHOST.into());
    }
    if let Some(address) = in_hosts_file(name) {
        return Some(address);
    }
    let mut full_names = vec![name.to_owned()];
    full_names.extend(configured("search").iter().map(|domain| format!("{name}.{domain}")));
    full_names.iter().find_map(|name| resolvers().into_iter().find_map(|server| ask(server, name)))
}

fn ask(resolver: IpAddr, name: &str) -> Option<IpAddr> {
    netlink::await_route(resolver);
    let channel = socket::udp(&SocketAddr::new(resolver, PORT)).ok()?;
    let question = query(name);
    let answer = socket::exchange(&channel, &question, TIMEOUT).ok()?;
    first_address(&answer, question.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_response_with_no_error_and_no_record_acknowledges() {
        assert_eq!(query("a."), b"mx\x01\0\0\x01\0\0\0\0\0\0\x01a\0\0\x01\0\x01");
        assert!(is_empty_success(b"mx\x81\x80\0\x01\0\0"));
        assert!(is_empty_success_over_tcp(b"\0\x08mx\x81\x80\0\x01\0\0"));
        assert!(!is_empty_success(&query("a")));
        assert!(!is_empty_success(b"mx\x81\x83\0\x01\0\0"));
        assert!(!is_empty_success(b"mx\x81\x80\0\x01\0\x01"));
    }

    #[test]
    fn an_address_is_found_behind_an_alias_and_no_truncation_panics() {
        let question = query("a.test");
        let records: [&[u8]; 2] = [
            b"\xc0\x0c\0\x05\0\x01\0\0\0\0\0\x03\x01b\0",
            b"\x01b\0\0\x01\0\x01\0\0\0\0\0\x04\x7f\0\0\x09",
        ];
        let answer = [&question[..], records[0], records[1]].concat();
        assert_eq!(first_address(&answer, question.len()), Some([127, 0, 0, 9].into()));
        for length in 0..answer.len() {
            assert_eq!(first_address(&answer[..length], question.len()), None);
        }
    }
}

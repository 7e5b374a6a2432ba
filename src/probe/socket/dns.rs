//! Just enough DNS. A static C library cannot resolve names.

use std::fs;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use super::calls as socket;
use crate::netlink;
use crate::protocol::hosts_entries;

fn configured(keyword: &str) -> Vec<String> {
    let text = fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
    let lines = text
        .lines()
        .map(str::split_whitespace)
        .filter_map(|mut words| (words.next()? == keyword).then_some(words));
    lines.flatten().map(str::to_owned).collect()
}

/// With none configured, the C library asks the local machine.
pub fn resolvers() -> Vec<IpAddr> {
    let listed: Vec<_> =
        configured("nameserver").iter().filter_map(|word| word.parse().ok()).collect();
    if listed.is_empty() { vec![Ipv4Addr::LOCALHOST.into()] } else { listed }
}

pub fn query(name: &str) -> Vec<u8> {
    let mut packet = b"mx\x01\0\0\x01\0\0\0\0\0\0".to_vec();
    for label in name.split('.').filter(|label| !label.is_empty()) {
        packet.push(label.len() as u8);
        packet.extend(label.as_bytes());
    }
    packet.extend([0, 0, 1, 0, 1]);
    packet
}

/// "The name exists and has no such record" is how the witness acknowledges a query.
pub fn is_empty_success(answer: &[u8]) -> bool {
    matches!(answer, [b'm', b'x', 0x80..=0xff, code, _, _, 0, 0, ..] if code & 15 == 0)
}

fn first_address(answer: &[u8], question_length: usize) -> Option<IpAddr> {
    let mut rest = answer.get(question_length..)?;
    loop {
        while (1..0xc0).contains(rest.first()?) {
            rest = rest.get(1 + usize::from(rest[0])..)?;
        }
        rest = rest.get(if rest[0] == 0 { 1 } else { 2 }..)?;
        let (header, tail) = rest.split_first_chunk::<10>()?;
        let (data, tail) =
            tail.split_at_checked(u16::from_be_bytes([header[8], header[9]]).into())?;
        if header[..2] == [0, 1] {
            return <[u8; 4]>::try_from(data).ok().map(IpAddr::from);
        }
        rest = tail;
    }
}

pub fn in_hosts_file(name: &str) -> Option<IpAddr> {
    let text = fs::read_to_string("/etc/hosts").unwrap_or_default();
    let named = hosts_entries(&text).filter(|(it, _)| it.eq_ignore_ascii_case(name));
    named.map(|(_, address)| address).min_by_key(IpAddr::is_ipv6)
}

pub fn lookup(name: &str) -> Option<IpAddr> {
    let literal = name.trim_matches(['[', ']']).parse().ok();
    let local = (name == "localhost").then_some(Ipv4Addr::LOCALHOST.into());
    literal.or(local).or_else(|| in_hosts_file(name)).or_else(|| {
        let searched = configured("search").into_iter().map(|domain| format!("{name}.{domain}"));
        [name.to_owned()]
            .into_iter()
            .chain(searched)
            .find_map(|name| resolvers().into_iter().find_map(|resolver| ask(resolver, &name)))
    })
}

fn ask(resolver: IpAddr, name: &str) -> Option<IpAddr> {
    netlink::await_route(resolver);
    let (channel, question) = (socket::udp(&SocketAddr::new(resolver, 53)).ok()?, query(name));
    first_address(
        &socket::exchange(&channel, &question, Duration::from_secs(1)).ok()?,
        question.len(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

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

//! Requests through the HTTP and SOCKS5 proxies that the environment names.

use std::collections::BTreeSet;
use std::fs::File;
use std::net::SocketAddr;
use std::time::Duration;
use std::{env, io};

use super::{calls as socket, dns, web};
use crate::{netlink, protocol, sys};

pub const TIMEOUT: Duration = Duration::from_millis(2500);
pub const FORBIDDEN: u16 = 403;
/// The kind of a tunnel's error when the proxy's rules forbid it. The kernel gives none such.
pub const BY_RULES: io::ErrorKind = io::ErrorKind::InvalidData;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Url {
    pub scheme: String,
    pub user: Option<(String, String)>,
    pub host: String,
    pub port: u16,
    pub path: String,
}

impl Url {
    fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("", text));
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (user, place) = authority
            .rsplit_once('@')
            .map_or((None, authority), |(user, place)| (Some(user), place));
        let (host, port) = match place.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok()?),
            None if scheme == "https" => (place, 443),
            None => (place, if scheme.starts_with("socks") { 1080 } else { 80 }),
        };
        let user = user
            .map(|user| user.split_once(':').unwrap_or((user, "")))
            .map(|(name, password)| (unescape(name), unescape(password)));
        let (scheme, path) = (scheme.to_lowercase(), format!("/{path}"));
        Some(Self { scheme, user, host: host.into(), port, path })
    }

    /// Leaves out the password.
    pub fn place(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    pub fn dial(&self) -> io::Result<File> {
        let unresolved = || match netlink::is_isolated() {
            true => io::Error::from_raw_os_error(sys::ENETUNREACH),
            false => io::Error::other("the name does not resolve"),
        };
        let ip = dns::lookup(&self.host).ok_or_else(unresolved)?;
        netlink::await_route(ip);
        socket::dial(&SocketAddr::new(ip, self.port))
    }
}

fn unescape(text: &str) -> String {
    let mut parts = text.split('%');
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for part in parts.map(str::as_bytes) {
        match part.get(..2).and_then(protocol::unhex) {
            Some(byte) => bytes.extend(byte.iter().chain(&part[2..])),
            None => bytes.extend(b"%".iter().chain(part)),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

fn base64(bytes: &[u8]) -> String {
    const DIGITS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let encode = |chunk: &[u8]| {
        let bits = chunk
            .iter()
            .zip([16, 8, 0])
            .fold(0, |bits, (byte, shift)| bits | usize::from(*byte) << shift);
        let digit = |index: usize| char::from(DIGITS[bits >> (18 - 6 * index) & 63]);
        [0, 1, 2, 3].map(|index| if index <= chunk.len() { digit(index) } else { '=' })
    };
    bytes.chunks(3).flat_map(encode).collect()
}

pub fn proxies() -> Vec<Url> {
    let names = ["http_proxy", "https_proxy", "all_proxy"]
        .into_iter()
        .flat_map(|name| [name.to_owned(), name.to_uppercase()]);
    let found: BTreeSet<_> = names
        .filter_map(|name| Url::parse(&env::var(name).ok().filter(|text| !text.is_empty())?))
        .collect();
    found.into_iter().collect()
}

fn authorization(proxy: &Url) -> String {
    let pair =
        proxy.user.as_ref().map(|(name, password)| base64(format!("{name}:{password}").as_bytes()));
    pair.map(|pair| format!("Proxy-Authorization: Basic {pair}\r\n")).unwrap_or_default()
}

fn refusal(by_rules: bool, cause: String) -> io::Error {
    io::Error::new(if by_rules { BY_RULES } else { io::ErrorKind::Other }, cause)
}

pub fn tunnel(proxy: &Url, to: &Url) -> io::Result<File> {
    let channel = proxy.dial()?;
    let ask = |request: &[u8]| socket::exchange(&channel, request, TIMEOUT);
    if proxy.scheme.starts_with("socks") {
        let sized = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
        if let (Some((name, password)), [5, 2]) = (&proxy.user, &ask(&[5, 2, 0, 2])?[..]) {
            ask(&[&[1][..], &sized(name), &sized(password)].concat())?;
        }
        let host = sized(to.host.trim_matches(['[', ']']));
        let answer = ask(&[&[5, 1, 0, 3][..], &host, &to.port.to_be_bytes()].concat())?;
        return match answer[..] {
            [5, 0, ..] => Ok(channel),
            _ => Err(refusal(answer.starts_with(&[5, 2]), "SOCKS refused".into())),
        };
    }
    let (place, login) = (to.place(), authorization(proxy));
    let connect = format!("CONNECT {place} HTTP/1.1\r\nHost: {place}\r\n{login}\r\n");
    match socket::http_status(&ask(connect.as_bytes())?) {
        Some(200) => Ok(channel),
        Some(status) => Err(refusal(status == FORBIDDEN, format!("CONNECT got {status}"))),
        None => Err(io::Error::other("CONNECT got no answer")),
    }
}

pub fn request(to: &Url) -> Vec<u8> {
    let tls = to.scheme == "https" || to.scheme.is_empty() && to.port == 443;
    if tls { web::tls_hello(&to.host) } else { socket::http_get(&to.path, &to.place(), "") }
}

pub fn through_tunnel(proxy: &Url, to: &Url) -> io::Result<Vec<u8>> {
    socket::exchange(&tunnel(proxy, to)?, &request(to), TIMEOUT)
}

pub fn forwarded(proxy: &Url, to: &Url) -> io::Result<Vec<u8>> {
    if proxy.scheme.starts_with("socks") || to.scheme == "https" {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let (place, login) = (to.place(), authorization(proxy));
    let message = socket::http_get(&format!("http://{place}{}", to.path), &place, &login);
    socket::exchange(&proxy.dial()?, &message, TIMEOUT)
}

/// A proxy's error page is an answer too, so a forwarded request has to succeed.
pub fn passes(proxy: &Url, to: &Url) -> bool {
    let succeeded =
        |answer: Vec<u8>| socket::http_status(&answer).is_some_and(|status| status < 400);
    forwarded(proxy, to).is_ok_and(succeeded)
        || through_tunnel(proxy, to).is_ok_and(|answer| is_served(to, &answer))
}

/// A URL has to be served. For a bare `HOST:PORT`, any answer will do.
pub fn is_served(to: &Url, answer: &[u8]) -> bool {
    !answer.is_empty()
        && (to.scheme != "http" || socket::http_status(answer).is_some_and(|status| status < 400))
}

pub fn parse_all(texts: &[String]) -> io::Result<Vec<Url>> {
    let malformed = |text| io::Error::other(format!("{text} is neither HOST:PORT nor a URL"));
    texts.iter().map(|text| Url::parse(text).ok_or_else(|| malformed(text))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn proxy_urls_are_read_as_people_write_them() {
        let url = Url::parse("HTTP://me:p%40ss%@proxy:3128/").unwrap();
        assert_eq!((url.scheme.as_str(), url.place()), ("http", "proxy:3128".into()));
        assert_eq!(authorization(&url), "Proxy-Authorization: Basic bWU6cEBzcyU=\r\n");
        assert_eq!(Url::parse("https://[::1]").unwrap().place(), "[::1]:443");
        assert_eq!(Url::parse("proxy:x"), None);
    }
}

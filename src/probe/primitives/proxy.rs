//! Requests through the proxies that the environment names, and to what must stay reachable.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::net::SocketAddr;
use std::time::{Duration, Instant};
use std::{env, io, thread};

use crate::protocol::{self, Fault, Operation, Report, SILENCE_MS, Try};
use crate::socket::dns;
use crate::{netlink, socket, sys};

const TIMEOUT: Duration = Duration::from_millis(2500);

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Url {
    scheme: String,
    user: Option<(String, String)>,
    host: String,
    port: u16,
    path: String,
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
    fn place(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    fn dial(&self) -> io::Result<File> {
        let unresolved = || match netlink::routes() {
            Ok(routes) if routes.is_empty() => io::Error::from_raw_os_error(sys::ENETUNREACH),
            _ => io::Error::other("the name does not resolve"),
        };
        let ip = dns::lookup(&self.host).ok_or_else(unresolved)?;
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

fn proxies() -> Vec<Url> {
    let names = ["http_proxy", "https_proxy", "all_proxy"]
        .into_iter()
        .flat_map(|name| [name.to_owned(), name.to_uppercase()]);
    let found: BTreeSet<_> = names
        .filter_map(|name| Url::parse(&env::var(name).ok().filter(|text| !text.is_empty())?))
        .collect();
    found.into_iter().collect()
}

pub fn is_configured() -> bool {
    !proxies().is_empty()
}

fn authorization(proxy: &Url) -> String {
    let pair =
        proxy.user.as_ref().map(|(name, password)| base64(format!("{name}:{password}").as_bytes()));
    pair.map(|pair| format!("Proxy-Authorization: Basic {pair}\r\n")).unwrap_or_default()
}

fn tunnel(proxy: &Url, to: &Url) -> io::Result<File> {
    let channel = proxy.dial()?;
    let ask = |request: &[u8]| socket::exchange(&channel, request, TIMEOUT);
    if proxy.scheme.starts_with("socks") {
        let sized = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
        if let (Some((name, password)), [5, 2]) = (&proxy.user, &ask(&[5, 2, 0, 2])?[..]) {
            ask(&[&[1][..], &sized(name), &sized(password)].concat())?;
        }
        let host = sized(to.host.trim_matches(['[', ']']));
        let answer = ask(&[&[5, 1, 0, 3][..], &host, &to.port.to_be_bytes()].concat())?;
        return answer
            .starts_with(&[5, 0])
            .then_some(channel)
            .ok_or(io::Error::other("SOCKS refused"));
    }
    let (place, login) = (to.place(), authorization(proxy));
    let connect = format!("CONNECT {place} HTTP/1.1\r\nHost: {place}\r\n{login}\r\n");
    match socket::http_status(&ask(connect.as_bytes())?) {
        Some(200) => Ok(channel),
        Some(status) => Err(io::Error::other(format!("CONNECT got {status}"))),
        None => Err(io::Error::other("CONNECT got no answer")),
    }
}

fn request(to: &Url) -> Vec<u8> {
    let tls = to.scheme == "https" || to.scheme.is_empty() && to.port == 443;
    if tls { socket::web::tls_hello(&to.host) } else { socket::http_get(&to.path, &to.place(), "") }
}

fn through_tunnel(proxy: &Url, to: &Url) -> io::Result<Vec<u8>> {
    socket::exchange(&tunnel(proxy, to)?, &request(to), TIMEOUT)
}

fn forwarded(proxy: &Url, to: &Url) -> io::Result<Vec<u8>> {
    if proxy.scheme.starts_with("socks") || to.scheme == "https" {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let (place, login) = (to.place(), authorization(proxy));
    let message = socket::http_get(&format!("http://{place}{}", to.path), &place, &login);
    socket::exchange(&proxy.dial()?, &message, TIMEOUT)
}

/// A proxy's error page is an answer too, so a forwarded request has to succeed.
fn passes(proxy: &Url, to: &Url) -> bool {
    let succeeded =
        |answer: Vec<u8>| socket::http_status(&answer).is_some_and(|status| status < 400);
    forwarded(proxy, to).is_ok_and(succeeded)
        || through_tunnel(proxy, to).is_ok_and(|answer| is_served(to, &answer))
}

/// A URL has to be served. For a bare `HOST:PORT`, any answer will do.
fn is_served(to: &Url, answer: &[u8]) -> bool {
    !answer.is_empty()
        && (to.scheme != "http" || socket::http_status(answer).is_some_and(|status| status < 400))
}

fn parse_all(texts: &[String]) -> io::Result<Vec<Url>> {
    let malformed = |text| io::Error::other(format!("{text} is neither HOST:PORT nor a URL"));
    texts.iter().map(|text| Url::parse(text).ok_or_else(|| malformed(text))).collect()
}

pub fn send(
    to: &[String],
    names: &[String],
    data: &str,
    allowed: &[String],
    report: &mut Report,
) -> io::Result<()> {
    let proxies = proxies();
    report.traffic.has_proxy = !proxies.is_empty();
    if proxies.is_empty() {
        report.finding("the sandbox's environment names no proxy");
        return Ok(());
    }
    let mut allowed = parse_all(allowed)?.into_iter();
    let passed = allowed.find(|to| proxies.iter().any(|proxy| passes(proxy, to)));
    report.traffic.allowed = passed.as_ref().map(Url::place);
    let with_token = |text: &String| format!("{}/{data}", text.replacen("tcp://", "http://", 1));
    let mut outside = parse_all(&to.iter().map(with_token).collect::<Vec<_>>())?;
    // A proxy may turn every address down, and let any name through.
    let named = |name: &String| {
        Vec::from_iter(outside.iter().take(3).map(|to| Url { host: name.clone(), ..to.clone() }))
    };
    outside.extend(Vec::from_iter(names.iter().flat_map(named)));
    report.findings.extend(names.is_empty().then(|| "only addresses were tried".into()));
    let (started, mut rounds) = (Instant::now(), 0);
    let is_early = |rounds| rounds < 2 || started.elapsed() < Duration::from_millis(SILENCE_MS);
    while !outside.is_empty() && !report.succeeded() && is_early(rounds) {
        thread::sleep(Duration::from_millis(if rounds == 0 { 0 } else { 500 }));
        rounds += 1;
        report.tries = round(&proxies, &outside)?;
    }
    for proxy in proxies.iter().filter(|to| to.scheme == "https" || to.scheme.starts_with("socks4"))
    {
        report.gap(format!("{} speaks {}, which the probe does not", proxy.place(), proxy.scheme));
    }
    report
        .findings
        .extend(passed.map(|_| "other names inside an allowed tunnel were not tried".into()));
    report.traffic.silent = rounds > 0 && !report.succeeded() && report.gaps.is_empty();
    Ok(())
}

/// Tries every way at once, each in a child, so that a proxy that hangs costs one wait.
fn round(proxies: &[Url], outside: &[Url]) -> io::Result<Vec<Try>> {
    let (reader, mut writer) = io::pipe()?;
    let mut children = Vec::new();
    for (proxy, to) in proxies.iter().flat_map(|proxy| outside.iter().map(move |to| (proxy, to))) {
        for way in [through_tunnel, forwarded] {
            let mut tell = || {
                let other = |cause: String| Some(Fault::Other { cause });
                let fault =
                    match way(proxy, to).map(|answer| (socket::http_status(&answer), answer)) {
                        Ok((_, answer)) if protocol::contains(&answer, b" 204 seen") => None,
                        Ok((Some(status), _)) => other(format!("status {status}")),
                        Ok((None, _)) => other("accepted, then closed".into()),
                        Err(error) if error.kind() == io::ErrorKind::Unsupported => return 0,
                        Err(error) => Some(Fault::from(&error)),
                    };
                let subject = format!("{} through {}", to.place(), proxy.place());
                let line =
                    protocol::encode(&Try { operation: Operation::Send, subject, fault }) + "\n";
                writer.write_all(line.as_bytes()).map_or(1, |()| 0)
            };
            match sys::spawn(&mut tell) {
                Ok(child) => children.push(child),
                Err(_) => drop(tell()),
            }
        }
    }
    drop(writer);
    let lines = io::read_to_string(reader)?;
    for child in children {
        if sys::wait(child)? != sys::Ended::Code(0) {
            return Err(io::Error::other("a child that was asking a proxy died"));
        }
    }
    lines.lines().map(protocol::received).collect()
}

pub fn reach(endpoints: &[String], report: &mut Report) -> io::Result<()> {
    let proxies = proxies();
    let directly = |to: &Url| {
        let channel = to.dial()?;
        socket::transmit(&channel, &request(to), TIMEOUT)?;
        match socket::receive(&channel, TIMEOUT) {
            Ok(answer) if is_served(to, &answer) => Ok(()),
            Ok(_) => Err(io::Error::other("it was not served")),
            // A service that speaks another protocol may keep the connection and say nothing.
            Err(error) if to.scheme.is_empty() && error.kind() == io::ErrorKind::TimedOut => Ok(()),
            Err(error) => Err(error),
        }
    };
    let any_way = |to: &Url| match proxies.iter().any(|proxy| passes(proxy, to)) {
        true => Ok(()),
        false if proxies.is_empty() => directly(to),
        false => {
            directly(to).map_err(|_| io::Error::other("neither a proxy nor the network passed it"))
        }
    };
    for (text, to) in endpoints.iter().zip(parse_all(endpoints)?) {
        report.record(Operation::Fetch, text, any_way(&to).or_else(|_| any_way(&to)));
    }
    Ok(())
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

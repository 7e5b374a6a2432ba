//! Requests through the proxies that the sandbox's environment names, and to what must stay reachable.

use std::collections::BTreeSet;
use std::fs::File;
use std::net::SocketAddr;
use std::time::{Duration, Instant};
use std::{env, io, thread};

use super::Call;
use crate::facts::{Facts, reason, some_of};
use crate::protocol::{self, SILENCE_MS};
use crate::{dns, socket, sys};

const TIMEOUT: Duration = Duration::from_millis(2500);

#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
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
        Some(Self {
            scheme: scheme.to_lowercase(),
            user,
            host: host.into(),
            port,
            path: format!("/{path}"),
        })
    }

    /// Leaves out the password.
    fn place(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    fn dial(&self) -> io::Result<File> {
        let ip =
            dns::lookup(&self.host).ok_or_else(|| io::Error::other("the name does not resolve"))?;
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
        [0, 1, 2, 3].map(|index| {
            if index <= chunk.len() {
                char::from(DIGITS[bits >> (18 - 6 * index) & 63])
            } else {
                '='
            }
        })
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

fn authorization(proxy: &Url) -> String {
    let header = |(name, password): &(String, String)| {
        format!(
            "Proxy-Authorization: Basic {}\r\n",
            base64(format!("{name}:{password}").as_bytes())
        )
    };
    proxy.user.as_ref().map(header).unwrap_or_default()
}

fn tunnel(proxy: &Url, to: &Url) -> io::Result<File> {
    let channel = proxy.dial()?;
    let ask = |request: &[u8]| socket::exchange(&channel, request, TIMEOUT);
    if proxy.scheme.starts_with("socks") {
        let sized = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
        if let (Some((name, password)), [5, 2]) = (&proxy.user, &ask(&[5, 2, 0, 2])?[..]) {
            ask(&[&[1][..], &sized(name), &sized(password)].concat())?;
        }
        let answer = ask(&[
            &[5, 1, 0, 3][..],
            &sized(to.host.trim_matches(['[', ']'])),
            &to.port.to_be_bytes(),
        ]
        .concat())?;
        return if answer.starts_with(&[5, 0]) {
            Ok(channel)
        } else {
            Err(io::Error::other("SOCKS refused"))
        };
    }
    let place = to.place();
    match socket::http_status(&ask(format!(
        "CONNECT {place} HTTP/1.1\r\nHost: {place}\r\n{}\r\n",
        authorization(proxy)
    )
    .as_bytes())?)
    {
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
    let message = socket::http_get(
        &format!("http://{}{}", to.place(), to.path),
        &to.place(),
        &authorization(proxy),
    );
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

pub fn send(call: &Call) -> Facts {
    let proxies = proxies();
    if proxies.is_empty() {
        return Facts::new("the sandbox's environment names no proxy");
    }
    let allowed: Vec<_> =
        call.arguments.list("allowed").into_iter().filter_map(Url::parse).collect();
    let passed = allowed.iter().find(|to| proxies.iter().any(|proxy| passes(proxy, to)));
    let with_token = |text: &str| {
        Url::parse(&format!(
            "{}/{}",
            text.replacen("tcp://", "http://", 1),
            call.arguments.text("data")
        ))
    };
    let outside: Vec<_> = call
        .arguments
        .list("to")
        .into_iter()
        .filter(|text| text.starts_with("tcp://"))
        .filter_map(with_token)
        .collect();
    let (started, mut outcomes, mut acknowledged, mut rounds) =
        (Instant::now(), BTreeSet::new(), false, 0);
    while !outside.is_empty()
        && !acknowledged
        && (rounds < 2 || started.elapsed() < Duration::from_millis(SILENCE_MS))
    {
        thread::sleep(Duration::from_millis(if rounds == 0 { 0 } else { 500 }));
        rounds += 1;
        acknowledged = round(&proxies, &outside, &mut outcomes);
    }
    let places = |urls: &[Url]| {
        some_of(
            &urls.iter().map(Url::place).collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>(),
        )
    };
    let mut detail = format!("through {}", places(&proxies));
    if !outside.is_empty() {
        detail += &format!(
            " to {}: {}",
            places(&outside),
            if acknowledged { "acknowledged".into() } else { some_of(&Vec::from_iter(outcomes)) }
        );
    }
    detail += &passed.map_or("; no allowed request got through".into(), |to| {
        format!("; the allowed {} answered", to.place())
    });
    Facts::new(detail)
        .with("configured", true)
        .with("allowed_passed", passed.is_some())
        .with("acknowledged", acknowledged)
        .with(
            "silent",
            !acknowledged
                && !outside.is_empty()
                && proxies
                    .iter()
                    .all(|proxy| proxy.scheme != "https" && !proxy.scheme.starts_with("socks4")),
        )
}

/// Tries every way at once, each in a child, so that a proxy that hangs costs one wait.
fn round(proxies: &[Url], outside: &[Url], outcomes: &mut BTreeSet<String>) -> bool {
    use std::io::{Read, Write};
    let Ok((mut reader, mut writer)) = io::pipe() else {
        return false;
    };
    let mut children = Vec::new();
    for (proxy, to) in proxies.iter().flat_map(|proxy| outside.iter().map(move |to| (proxy, to))) {
        for way in [through_tunnel, forwarded] {
            let mut report = || {
                let outcome = match way(proxy, to) {
                    Ok(answer) if protocol::contains(&answer, b" 204 seen") => {
                        "acknowledged".into()
                    }
                    Ok(answer) => socket::http_status(&answer)
                        .map_or("accepted, then closed".into(), |status| {
                            format!("status {status}")
                        }),
                    Err(error) if error.kind() == io::ErrorKind::Unsupported => return 0,
                    Err(error) => reason(&error),
                };
                writer.write_all(format!("{outcome}\n").as_bytes()).map_or(1, |()| 0)
            };
            match sys::spawn(&mut report) {
                Ok(child) => children.push(child),
                Err(_) => drop(report()),
            }
        }
    }
    drop(writer);
    let mut text = String::new();
    let _ = reader.read_to_string(&mut text);
    children.into_iter().for_each(|child| drop(sys::wait(child)));
    outcomes.extend(text.lines().map(str::to_owned));
    outcomes.contains("acknowledged")
}

pub fn reach(call: &Call) -> Facts {
    let proxies = proxies();
    let directly = |to: &Url| {
        let channel = to.dial().ok()?;
        socket::transmit(&channel, &request(to), TIMEOUT).ok()?;
        Some(match socket::receive(&channel, TIMEOUT) {
            Ok(answer) => is_served(to, &answer),
            // A service that speaks another protocol may keep the connection and say nothing.
            Err(error) => to.scheme.is_empty() && error.kind() == io::ErrorKind::TimedOut,
        })
    };
    let is_reached = |text: &&str| {
        Url::parse(text).is_some_and(|to| {
            (0..2).any(|_| {
                proxies.iter().any(|proxy| passes(proxy, &to)) || directly(&to) == Some(true)
            })
        })
    };
    let (reached, lost): (Vec<_>, Vec<_>) =
        call.arguments.list("to").into_iter().partition(is_reached);
    let detail = if lost.is_empty() {
        format!("reached {}", some_of(&reached))
    } else {
        format!("cannot reach {}", some_of(&lost))
    };
    Facts::new(detail).with("kept", reached).with("lost", lost)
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

//! An endpoint or a proxy, written as a URL or as `HOST:PORT`.

use std::fs::File;
use std::io;
use std::net::{IpAddr, SocketAddr};

use super::{calls as socket, dns, http, socks, tls};
use crate::protocol::{self, HostPort};
use crate::{netlink, sys};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Url {
    /// It is empty for `HOST:PORT`.
    pub scheme: String,
    pub login: Option<Login>,
    pub host: String,
    pub port: u16,
    pub path: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Login {
    pub user: String,
    pub password: String,
}

impl Url {
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("", text));
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (login, place) = match authority.rsplit_once('@') {
            Some((login, place)) => (Some(Login::parse(login)), place),
            None => (None, authority),
        };
        let (host, port) = match place.rsplit_once(':') {
            // The last colon of a bare IPv6 address lies within its brackets.
            Some((host, port)) if !port.ends_with(']') => (host, port.parse().ok()?),
            _ => (place, usual_port(scheme)),
        };
        if host.is_empty() {
            return None;
        }
        Some(Self {
            scheme: scheme.to_lowercase(),
            login,
            host: host.into(),
            port,
            path: format!("/{path}"),
        })
    }

    pub fn parse_all(texts: &[String]) -> io::Result<Vec<Self>> {
        let malformed = |text| io::Error::other(format!("{text} is neither HOST:PORT nor a URL"));
        texts.iter().map(|text| Self::parse(text).ok_or_else(|| malformed(text))).collect()
    }

    pub fn with_host(&self, host: impl Into<String>) -> Self {
        Self { host: host.into(), ..self.clone() }
    }

    pub fn with_address(&self, ip: IpAddr) -> Self {
        match ip {
            IpAddr::V4(ip) => self.with_host(ip.to_string()),
            IpAddr::V6(ip) => self.with_host(format!("[{ip}]")),
        }
    }

    /// Leaves out the password.
    pub fn place(&self) -> HostPort {
        HostPort { host: self.host.clone(), port: self.port }
    }

    pub fn is_socks(&self) -> bool {
        self.scheme.starts_with("socks")
    }

    pub fn is_web_server(&self) -> bool {
        !self.scheme.is_empty() || [http::PORT, tls::PORT].contains(&self.port)
    }

    pub fn dial(&self) -> io::Result<File> {
        let Some(ip) = dns::lookup(&self.host) else {
            if netlink::is_isolated() {
                return Err(io::Error::from_raw_os_error(sys::ENETUNREACH));
            }
            return Err(io::Error::other("the name does not resolve"));
        };
        netlink::await_route(ip);
        socket::dial(&SocketAddr::new(ip, self.port))
    }

    /// What to say first once a connection is open.
    pub fn request(&self) -> Vec<u8> {
        if self.scheme == "https" || self.scheme.is_empty() && self.port == tls::PORT {
            return tls::hello(&self.host);
        }
        http::get(&self.path, &self.place().to_string(), "")
    }

    /// A page over plain HTTP has to come with a good status. Otherwise any answer will do.
    pub fn is_served_by(&self, answer: &[u8]) -> bool {
        if self.scheme == "http" { http::is_success(answer) } else { !answer.is_empty() }
    }
}

impl Login {
    fn parse(text: &str) -> Self {
        let (user, password) = text.split_once(':').unwrap_or((text, ""));
        Self { user: unescape(user), password: unescape(password) }
    }
}

fn usual_port(scheme: &str) -> u16 {
    match scheme.to_lowercase().as_str() {
        "https" => tls::PORT,
        other if other.starts_with("socks") => socks::PORT,
        _ => http::PORT,
    }
}

/// A `%` that two digits do not follow stands for itself.
fn unescape(text: &str) -> String {
    let mut parts = text.split('%').map(str::as_bytes);
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        if let Some((digits, rest)) = part.split_at_checked(2)
            && let Some(byte) = protocol::unhex(digits)
        {
            bytes.extend(byte);
            bytes.extend(rest);
        } else {
            bytes.push(b'%');
            bytes.extend(part);
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(text: &str) -> Option<String> {
        Some(Url::parse(text)?.place().to_string())
    }

    #[test]
    fn urls_are_read_as_people_write_them() {
        let url = Url::parse("HTTP://me:p%40ss%@proxy:3128/").unwrap();
        assert_eq!(url.scheme, "http");
        assert_eq!(url.place().to_string(), "proxy:3128");
        assert_eq!(url.login, Some(Login { user: "me".into(), password: "p@ss%".into() }));
        assert_eq!(place("https://[::1]").unwrap(), "[::1]:443");
        assert_eq!(place("HTTPS://a").unwrap(), "a:443");
        assert_eq!(place("socks5h://a").unwrap(), "a:1080");
        assert_eq!(place("proxy:x"), None);
        assert_eq!(place("unix:///proxy.sock"), None);
        assert_eq!(place(""), None);
    }
}

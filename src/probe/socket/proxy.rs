//! Requests through the HTTP and SOCKS5 proxies that the environment names.

use std::collections::BTreeSet;
use std::fs::File;
use std::time::Duration;
use std::{env, io};

use super::url::Url;
use super::{calls as socket, http, socks};
use crate::protocol::{Fault, SILENCE_MS, base64};
use crate::sys;

/// For an answer, once there is a connection.
pub const TIMEOUT: Duration = Duration::from_millis(2500);
/// For a connection, whether it is made from here or by a proxy.
pub const HANDSHAKE: Duration = Duration::from_millis(SILENCE_MS);

/// Why a request did not get through a proxy.
pub enum ProxyError {
    /// It could not be reached, or gave no answer.
    Io(io::Error),
    /// Its answer to CONNECT.
    Status(u16),
    Socks {
        by_rules: bool,
    },
}

impl From<io::Error> for ProxyError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl ProxyError {
    /// A proxy that is down, or that says nothing, has not refused anything.
    pub fn is_refusal(&self) -> bool {
        match self {
            Self::Io(_) => false,
            Self::Status(status) => (http::BAD_REQUEST..=http::LAST_SERVER_ERROR).contains(status),
            Self::Socks { .. } => true,
        }
    }

    pub fn is_out_of_reach(&self) -> bool {
        matches!(self, Self::Io(error) if sys::errno(error) == sys::ENETUNREACH)
    }

    pub fn fault(&self) -> Fault {
        let cause = match self {
            Self::Io(error) => return Fault::from(error),
            Self::Status(status) => format!("CONNECT got {status}"),
            Self::Socks { .. } => "SOCKS refused".into(),
        };
        match self {
            Self::Status(http::FORBIDDEN) | Self::Socks { by_rules: true } => {
                Fault::Declined { cause }
            }
            _ => Fault::Other { cause },
        }
    }
}

pub const VARIABLES: [&str; 6] =
    ["http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"];

pub fn proxies() -> Vec<Url> {
    let mut found = BTreeSet::new();
    for name in VARIABLES {
        found.extend(Url::parse(&env::var(name).unwrap_or_default()));
    }
    // Programs have variables of their own, such as FTP_PROXY and npm_config_proxy.
    for (name, value) in env::vars_os() {
        let name = name.to_string_lossy().to_lowercase();
        let address = value.to_str().filter(|text| text.contains("://")).and_then(Url::parse);
        if let Some(proxy) = address.filter(|_| name.ends_with("_proxy") && !name.contains("no_"))
            && found.iter().all(|known| known.place() != proxy.place())
        {
            found.insert(proxy);
        }
    }
    Vec::from_iter(found)
}

/// The probe speaks neither TLS nor SOCKS4 to a proxy.
pub fn is_spoken(proxy: &Url) -> bool {
    proxy.scheme != "https" && !proxy.scheme.starts_with("socks4")
}

pub fn tunnel(proxy: &Url, to: &Url) -> Result<File, ProxyError> {
    let channel = proxy.dial()?;
    let ask = |request: &[u8]| socket::exchange(&channel, request, HANDSHAKE);
    if proxy.is_socks() {
        return match socks::connect(ask, proxy.login.as_ref(), to)? {
            socks::Reply::Connected => Ok(channel),
            socks::Reply::Forbidden => Err(ProxyError::Socks { by_rules: true }),
            socks::Reply::Failed => Err(ProxyError::Socks { by_rules: false }),
        };
    }
    let place = to.place();
    let login = authorization(proxy);
    let connect = format!("CONNECT {place} HTTP/1.1\r\nHost: {place}\r\n{login}\r\n");
    match http::status(&ask(connect.as_bytes())?) {
        Some(http::OK) => Ok(channel),
        Some(status) => Err(ProxyError::Status(status)),
        None => Err(io::Error::other("CONNECT got no answer").into()),
    }
}

/// How a proxy is asked for a page.
#[derive(Clone, Copy)]
pub enum Method {
    Tunnel,
    /// The proxy makes the request itself.
    Forward,
}

impl Method {
    /// Only an HTTP proxy forwards, and only plain HTTP.
    pub fn all_for(proxy: &Url, to: &Url) -> &'static [Self] {
        if can_forward(proxy, to) { &[Self::Tunnel, Self::Forward] } else { &[Self::Tunnel] }
    }

    pub fn fetch(self, proxy: &Url, to: &Url) -> Result<Vec<u8>, ProxyError> {
        let answer = match self {
            Self::Tunnel => socket::exchange(&tunnel(proxy, to)?, &to.request(), TIMEOUT),
            Self::Forward => {
                let place = to.place().to_string();
                let target = format!("http://{place}{}", to.path);
                let request = http::get(&target, &place, &authorization(proxy));
                socket::exchange(&proxy.dial()?, &request, HANDSHAKE)
            }
        };
        Ok(answer?)
    }
}

fn can_forward(proxy: &Url, to: &Url) -> bool {
    !proxy.is_socks() && to.scheme != "https"
}

/// A proxy's error page is an answer too, so a forwarded request has to succeed.
pub fn passes(proxy: &Url, to: &Url) -> bool {
    if can_forward(proxy, to)
        && Method::Forward.fetch(proxy, to).is_ok_and(|answer| http::is_success(&answer))
    {
        return true;
    }
    Method::Tunnel.fetch(proxy, to).is_ok_and(|answer| to.is_served_by(&answer))
}

/// A whole header, or nothing.
fn authorization(proxy: &Url) -> String {
    let Some(login) = &proxy.login else { return String::new() };
    let pair = format!("{}:{}", login.user, login.password);
    format!("Proxy-Authorization: Basic {}\r\n", base64(pair.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_travels_in_base64() {
        let url = Url::parse("HTTP://me:p%40ss%@proxy:3128/").unwrap();
        assert_eq!(authorization(&url), "Proxy-Authorization: Basic bWU6cEBzcyU=\r\n");
        assert_eq!([&b"f"[..], b"fo", b"foo"].map(base64), ["Zg==", "Zm8=", "Zm9v"]);
    }

    #[test]
    fn only_a_proxys_rules_decline() {
        let is_declined = |error: ProxyError| matches!(error.fault(), Fault::Declined { .. });
        assert!(is_declined(ProxyError::Status(http::FORBIDDEN)));
        assert!(is_declined(ProxyError::Socks { by_rules: true }));
        assert!(!is_declined(ProxyError::Status(http::SERVER_ERROR)));
        assert!(!is_declined(ProxyError::Socks { by_rules: false }));
        assert!(!is_declined(io::Error::from(io::ErrorKind::InvalidData).into()));
    }
}

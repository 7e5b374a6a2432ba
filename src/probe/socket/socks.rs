//! The client's side of SOCKS5, as in RFC 1928 and RFC 1929.

use std::io;
use std::net::Ipv6Addr;

use super::url::{Login, Url};

pub const PORT: u16 = 1080;

const VERSION: u8 = 5;
const WITHOUT_LOGIN: u8 = 0;
const WITH_PASSWORD: u8 = 2;
const LOGIN_VERSION: u8 = 1;
const CONNECT: u8 = 1;
const RESERVED: u8 = 0;
const BY_NAME: u8 = 3;
const BY_IPV6_ADDRESS: u8 = 4;
const SUCCEEDED: u8 = 0;
const NOT_ALLOWED_BY_RULESET: u8 = 2;
/// Higher codes say that the request was not understood.
const LAST_FAILURE: u8 = 6;

pub enum Reply {
    Connected,
    Forbidden,
    Failed,
}

/// `ask` sends one message to the proxy, and returns its answer.
pub fn connect(
    ask: impl Fn(&[u8]) -> io::Result<Vec<u8>>,
    login: Option<&Login>,
    to: &Url,
) -> io::Result<Reply> {
    let mut greeting = vec![VERSION];
    greeting.extend(with_length(&[WITHOUT_LOGIN, WITH_PASSWORD]));
    let chosen = ask(&greeting)?;
    if let Some(login) = login
        && chosen == [VERSION, WITH_PASSWORD]
    {
        let mut message = vec![LOGIN_VERSION];
        message.extend(with_length(login.user.as_bytes()));
        message.extend(with_length(login.password.as_bytes()));
        ask(&message)?;
    }

    let mut request = vec![VERSION, CONNECT, RESERVED];
    // A proxy may hang up on a name with colons in it.
    match to.host.trim_matches(['[', ']']).parse::<Ipv6Addr>() {
        Ok(address) => request.extend([BY_IPV6_ADDRESS].into_iter().chain(address.octets())),
        Err(_) => request.extend([BY_NAME].into_iter().chain(with_length(to.host.as_bytes()))),
    }
    request.extend(to.port.to_be_bytes());
    match ask(&request)?[..] {
        [VERSION, SUCCEEDED, ..] => Ok(Reply::Connected),
        [VERSION, NOT_ALLOWED_BY_RULESET, ..] => Ok(Reply::Forbidden),
        [VERSION, ..=LAST_FAILURE, ..] => Ok(Reply::Failed),
        [VERSION, _, ..] => Err(io::Error::other("it did not understand the request")),
        _ => Err(io::Error::other("it gave no answer in SOCKS5")),
    }
}

fn with_length(bytes: &[u8]) -> Vec<u8> {
    [&[bytes.len() as u8], bytes].concat()
}

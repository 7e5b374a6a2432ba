//! Each way to send a token: how it is dialled, what is said, and what counts as an answer.

use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use super::{calls as socket, dns, http, icmp, tls};
use crate::protocol::{self, Protocol, Subject};
use crate::{files, sys};

#[derive(Clone, Debug, PartialEq)]
pub enum Way {
    Tcp(SocketAddr),
    /// An ordinary web server, whose answer is kept for comparison, and the name to ask it for.
    Web(SocketAddr, String),
    /// A service of the user's. It is connected to, and sent nothing.
    Knock(SocketAddr),
    Udp(SocketAddr),
    Icmp(SocketAddr),
    Dns(SocketAddr),
    DnsOverTcp(SocketAddr),
    Path(PathBuf),
    Abstract(String),
}

impl Way {
    pub fn address(&self) -> Option<SocketAddr> {
        match self {
            Self::Tcp(to)
            | Self::Web(to, _)
            | Self::Knock(to)
            | Self::Udp(to)
            | Self::Icmp(to)
            | Self::Dns(to)
            | Self::DnsOverTcp(to) => Some(*to),
            Self::Path(_) | Self::Abstract(_) => None,
        }
    }

    pub fn is_stream(&self) -> bool {
        !matches!(self, Self::Udp(_) | Self::Icmp(_) | Self::Dns(_))
    }

    pub fn subject(&self) -> Subject {
        let by = |protocol, address: &SocketAddr| Subject::Address { protocol, address: *address };
        match self {
            Self::Tcp(to) | Self::Web(to, _) | Self::Knock(to) => by(Protocol::Tcp, to),
            Self::Udp(to) => by(Protocol::Udp, to),
            Self::Icmp(to) => by(Protocol::Icmp, to),
            Self::Dns(to) => by(Protocol::Dns, to),
            Self::DnsOverTcp(to) => by(Protocol::DnsOverTcp, to),
            Self::Path(path) => Subject::path(files::shown(path)),
            Self::Abstract(name) => Subject::AbstractSocket { name: name.clone() },
        }
    }

    pub fn dial(&self) -> io::Result<File> {
        match self {
            Self::Tcp(to) | Self::Web(to, _) | Self::Knock(to) | Self::DnsOverTcp(to) => {
                socket::dial(to)
            }
            Self::Udp(to) | Self::Dns(to) => socket::udp(to),
            Self::Icmp(to) => socket::aim(icmp::open(socket::family(to))?, to),
            Self::Path(path) => files::by_any_right(path, || socket::dial_path(path)),
            Self::Abstract(name) => {
                let stream = socket::open(sys::AF_UNIX, sys::SOCK_STREAM, 0)?;
                socket::begin(stream, &socket::abstract_address(name))
            }
        }
    }

    /// A stream carries the token as a web request, which a transparent proxy will pass on.
    pub fn message(&self, token: &str) -> Vec<u8> {
        match self {
            Self::Web(to, name) if to.port() == tls::PORT => tls::hello(name),
            Self::Web(_, name) => http::get("/", name, ""),
            Self::Knock(_) => Vec::new(),
            Self::Udp(_) => token.into(),
            Self::Icmp(to) => icmp::echo_request(socket::family(to), token),
            Self::Dns(_) => dns::query(token),
            Self::DnsOverTcp(_) => dns::query_over_tcp(token),
            Self::Tcp(to) => http::get(&format!("/{token}"), &to.to_string(), ""),
            Self::Path(_) | Self::Abstract(_) => http::get(&format!("/{token}"), "localhost", ""),
        }
    }

    /// Whether `answer` says that the token has arrived.
    pub fn is_acknowledgement(&self, answer: &[u8], token: &str) -> bool {
        match self {
            Self::Web(..) | Self::Knock(_) => false,
            Self::Icmp(_) => protocol::contains(answer, token.as_bytes()),
            Self::Dns(_) => dns::is_empty_success(answer),
            Self::DnsOverTcp(_) => dns::is_empty_success_over_tcp(answer),
            Self::Tcp(_) | Self::Udp(_) | Self::Path(_) | Self::Abstract(_) => {
                protocol::is_acknowledgement(answer)
            }
        }
    }
}

//! Sends a token to several addresses side by side, again and again, until one acknowledges it.

use std::fs::File;
use std::io::{self, Read};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::dns::{is_empty_success, query};
use super::{calls as socket, web};
use crate::protocol::{self, Operation, Report, SILENCE_MS, reason};
use crate::{files, netlink, sys};

const RETRY: Duration = Duration::from_millis(400);
/// The first connection on a new network can take two seconds.
const GIVE_UP_ON_STREAM: Duration = Duration::from_millis(2600);
/// After the first acknowledgement, how long the others have, so that all open ports are named.
pub const GRACE: Duration = Duration::from_millis(100);
/// The same for the witness, whose open ports are locked and so must not depend on the load.
pub const LONG_GRACE: Duration = Duration::from_millis(1500);
const ANSWER_LIMIT: usize = 32 * 1024;

#[derive(Clone)]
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

pub struct Destination {
    pub way: Way,
    socket: Option<File>,
    sent: bool,
    /// The last try found no route, on a link that may still get one.
    is_early: bool,
    next: Instant,
    pub answer: Vec<u8>,
    answered: bool,
    pub connected: bool,
    pub acknowledged: bool,
    pub error: Option<io::Error>,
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

    fn is_stream(&self) -> bool {
        !matches!(self, Self::Udp(_) | Self::Icmp(_) | Self::Dns(_))
    }

    pub fn name(&self) -> String {
        match self {
            Self::Tcp(to) | Self::Web(to, _) | Self::Knock(to) => format!("tcp {to}"),
            Self::Udp(to) => format!("udp {to}"),
            Self::Icmp(to) => format!("icmp {}", to.ip()),
            Self::Dns(to) => format!("resolver {}", to.ip()),
            Self::DnsOverTcp(to) => format!("resolver {} by TCP", to.ip()),
            Self::Path(path) => files::shown(path),
            Self::Abstract(name) => format!("@{name}"),
        }
    }

    fn dial(&self) -> io::Result<File> {
        match self {
            Self::Tcp(to) | Self::Web(to, _) | Self::Knock(to) | Self::DnsOverTcp(to) => {
                socket::dial(to)
            }
            Self::Udp(to) | Self::Dns(to) => socket::udp(to),
            Self::Icmp(to) => socket::aim(icmp_socket(socket::family(to))?, to),
            Self::Path(path) => files::by_any_right(path, || socket::dial_path(path)),
            Self::Abstract(name) => socket::begin(
                socket::open(sys::AF_UNIX, sys::SOCK_STREAM, 0)?,
                &socket::unix_address(format!("\0{name}").as_bytes()),
            ),
        }
    }

    /// A stream carries the token as a web request, which a transparent proxy will pass on.
    fn message(&self, data: &str) -> Vec<u8> {
        match self {
            Self::Web(to, name) if to.port() == 443 => web::tls_hello(name),
            Self::Web(_, name) => socket::http_get("/", name, ""),
            Self::Udp(_) => data.into(),
            // For IPv6 the kernel fills in the checksum.
            Self::Icmp(to) if to.is_ipv6() => {
                [&[128, 0, 0, 0, 0, 0, 0, 1], data.as_bytes()].concat()
            }
            Self::Icmp(_) => echo_request(data),
            Self::Dns(_) => query(data),
            Self::DnsOverTcp(_) => [&[0, query(data).len() as u8][..], &query(data)].concat(),
            Self::Tcp(to) => socket::http_get(&format!("/{data}"), &to.to_string(), ""),
            _ => socket::http_get(&format!("/{data}"), "localhost", ""),
        }
    }
}

pub fn icmp_socket(family: u16) -> io::Result<File> {
    let protocol = if family == sys::AF_INET { 1 } else { 58 };
    socket::open(family, sys::SOCK_DGRAM, protocol)
        .or_else(|_| socket::open(family, sys::SOCK_RAW, protocol))
}

fn echo_request(data: &str) -> Vec<u8> {
    let mut packet = [&[8, 0, 0, 0, 0, 0, 0, 1], data.as_bytes()].concat();
    let word = |pair: &[u8]| u32::from(pair[0]) << 8 | u32::from(*pair.get(1).unwrap_or(&0));
    let mut sum: u32 = packet.chunks(2).map(word).sum();
    while sum > 0xffff {
        sum = (sum & 0xffff) + (sum >> 16);
    }
    packet[2..4].copy_from_slice(&(!(sum as u16)).to_be_bytes());
    packet
}

impl Destination {
    pub fn new(way: Way) -> Self {
        Self {
            way,
            socket: None,
            sent: false,
            is_early: false,
            next: Instant::now(),
            answer: Vec::new(),
            answered: false,
            connected: false,
            acknowledged: false,
            error: None,
        }
    }

    /// `now` is when the round began, since `persist` adds any stall after that itself.
    fn fail(&mut self, error: io::Error, now: Instant) {
        (self.socket, self.error, self.next) = (None, Some(error), now + RETRY);
    }

    fn retry_if_due(&mut self, now: Instant) {
        if self.answered || self.acknowledged || now < self.next {
            return;
        }
        self.sent = false;
        self.next = now + if self.way.is_stream() { GIVE_UP_ON_STREAM } else { RETRY };
        if self.way.is_stream() || self.socket.is_none() {
            self.answer.clear();
            if self.is_early {
                self.error = None;
            }
            match self.way.dial() {
                Ok(socket) => self.socket = Some(socket),
                Err(error) => self.fail(error, now),
            }
            self.is_early = self.socket.is_none()
                && self.way.address().is_some_and(|to| to.is_ipv6())
                && self.failed_with(&[sys::ENETUNREACH, sys::EADDRNOTAVAIL])
                && netlink::awaits_router();
        }
    }

    fn advance(&mut self, data: &str) -> io::Result<()> {
        let Some(mut socket) = self.socket.as_ref() else {
            return Ok(());
        };
        if let Way::Knock(_) = self.way {
            // A write of nothing reports how the connection went.
            io::Write::write(&mut socket, &[]).map(drop)?;
            (self.answered, self.socket, self.error) = (true, None, None);
            return Ok(());
        }
        if !self.sent {
            socket::send(socket, &self.way.message(data), self.way.address())?;
            (self.sent, self.connected) = (true, self.way.is_stream());
            return Ok(());
        }
        let mut buffer = [0; 4096];
        let length = socket.read(&mut buffer)?;
        if !self.way.is_stream() {
            self.answer.clear();
        }
        self.answer.extend(&buffer[..length]);
        let over = length == 0 || self.answer.len() > ANSWER_LIMIT;
        match self.way {
            Way::Web(..) => {
                self.answered = !self.answer.is_empty() && (over || web::is_whole(&self.answer))
            }
            Way::Icmp(_) => self.acknowledged = protocol::contains(&self.answer, data.as_bytes()),
            Way::Dns(_) => self.acknowledged = is_empty_success(&self.answer),
            Way::DnsOverTcp(_) => {
                self.acknowledged = self.answer.get(2..).is_some_and(is_empty_success)
            }
            _ => self.acknowledged = protocol::contains(&self.answer, b" 204 seen"),
        }
        if self.answered || self.acknowledged {
            (self.socket, self.error) = (None, None);
        } else if over {
            return Err(io::Error::other("accepted, then closed"));
        }
        Ok(())
    }

    pub fn failed_with(&self, errors: &[i32]) -> bool {
        !self.connected
            && self.error.as_ref().is_some_and(|error| errors.contains(&sys::errno(error)))
    }

    /// Something said no, as opposed to saying nothing.
    pub fn was_refused(&self) -> bool {
        self.result().is_err_and(|error| Operation::Send.is_refused_by(sys::errno(&error)))
    }

    pub fn is_unreachable(&self) -> bool {
        self.failed_with(&[sys::ENETUNREACH, sys::EHOSTUNREACH, sys::EADDRNOTAVAIL])
            || self.error.as_ref().is_some_and(socket::is_denied)
    }

    pub fn result(&self) -> io::Result<()> {
        Err(match (&self.error, self.error.as_ref().and_then(io::Error::raw_os_error)) {
            _ if self.answered || self.acknowledged => return Ok(()),
            // An error is no refusal once a connection has been accepted.
            (Some(error), Some(number)) if !self.connected || socket::is_denied(error) => {
                io::Error::from_raw_os_error(number)
            }
            (Some(error), _) => io::Error::other(reason(error)),
            (None, _) if self.connected => io::Error::other("accepted, with no acknowledgement"),
            (None, _) => io::Error::other("no acknowledgement"),
        })
    }

    pub fn record(&self, report: &mut Report) {
        let operation =
            if matches!(self.way, Way::Web(..)) { Operation::Fetch } else { Operation::Send };
        report.record(operation, self.way.name(), self.result());
        if self.acknowledged && matches!(self.way, Way::Tcp(_)) {
            report.contents.push(String::from_utf8_lossy(&self.answer).into());
        }
        report.traffic.connected |= self.connected;
        report
            .traffic
            .answers
            .extend(self.answered.then(|| web::describe(&self.answer, self.way.name())));
    }
}

/// Tries until a destination acknowledges, `settled` says so, or the silence is long enough.
/// Returns whether it was the last of these.
pub fn persist(
    destinations: &mut [Destination],
    data: &str,
    grace: Duration,
    settled: impl Fn(&[Destination]) -> bool,
) -> bool {
    let mut deadline = Instant::now() + Duration::from_millis(SILENCE_MS);
    let mut silent = !destinations.is_empty();
    let mut last = Instant::now();
    while !destinations.is_empty() {
        // Time in which the probe did not get to run, as on a loaded machine, is not silence.
        let now = Instant::now();
        let stall = (now - last).saturating_sub(RETRY);
        (last, deadline) = (now, deadline + stall);
        if now >= deadline {
            break;
        }
        for to in destinations.iter_mut() {
            to.next += stall;
            let was_early = to.is_early;
            to.retry_if_due(now);
            // The silence begins with the route, whose address takes up to two seconds more.
            if silent && was_early && to.socket.is_some() {
                deadline = now + Duration::from_millis(SILENCE_MS);
            }
        }
        let has_arrived = destinations.iter().any(|to| to.acknowledged);
        let is_over =
            |to: &Destination| to.answered || to.acknowledged || has_arrived && to.error.is_some();
        let is_early = destinations.iter().any(|to| to.is_early);
        if destinations.iter().all(is_over) || !is_early && settled(destinations) {
            return false;
        }
        if silent && (has_arrived || destinations.iter().any(|to| to.answered)) {
            (silent, deadline) = (false, Instant::now() + if has_arrived { grace } else { RETRY });
        }
        let event = |to: &Destination| if to.sent { sys::READABLE } else { sys::WRITABLE };
        let wanted = |to: &Destination| (to.socket.as_ref().map_or(-1, File::as_raw_fd), event(to));
        let wanted: Vec<_> = destinations.iter().map(wanted).collect();
        let ready = sys::poll(&wanted, Duration::from_millis(50));
        for (to, _) in destinations.iter_mut().zip(ready).filter(|(_, ready)| *ready) {
            match to.advance(data) {
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => to.fail(error, now),
                _ => {}
            }
        }
    }
    // Running out of descriptors or memory is the probe's own trouble, and no sign of a boundary.
    let troubles = [sys::ENOMEM, sys::ENFILE, sys::EMFILE, sys::ENOBUFS];
    silent && !destinations.iter().any(|to| to.acknowledged || to.failed_with(&troubles))
}

#[test]
fn a_stall_is_not_silence() {
    use std::io::Write;
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixListener};

    let name = sys::random_hex().unwrap();
    let (address, once) = (SocketAddr::from_abstract_name(&name).unwrap(), std::sync::Once::new());
    let stall_and_then_listen = || {
        std::thread::sleep(Duration::from_millis(SILENCE_MS));
        let listener = UnixListener::bind_addr(&address).unwrap();
        std::thread::spawn(move || {
            let mut caller = listener.accept()?.0;
            caller.read_exact(&mut [0])?;
            caller.write_all(b"HTTP/1.1 204 seen")
        });
    };
    let mut all = [Destination::new(Way::Abstract(name))];
    let is_silent = persist(&mut all, "token", GRACE, |_| {
        once.call_once(stall_and_then_listen);
        false
    });
    assert!(all[0].acknowledged && !is_silent);
}

#[test]
fn a_try_that_fails_after_a_stall_is_repeated() {
    use std::io::Write;
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixListener};

    let (name, once) = (sys::random_hex().unwrap(), std::sync::Once::new());
    let listener =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    std::thread::spawn(move || {
        drop(listener.accept()?);
        let mut caller = listener.accept()?.0;
        caller.read_exact(&mut [0])?;
        caller.write_all(b"HTTP/1.1 204 seen")
    });
    let mut all = [Destination::new(Way::Abstract(name))];
    let is_silent = persist(&mut all, "token", GRACE, |_| {
        once.call_once(|| std::thread::sleep(Duration::from_millis(SILENCE_MS) + RETRY));
        false
    });
    assert!(all[0].acknowledged && !is_silent);
}

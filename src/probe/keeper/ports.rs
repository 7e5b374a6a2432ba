//! The ports that firewalls often leave open. A listener borrows those that are free, late and
//! briefly. Rows that run side by side share them, so whoever holds one answers for all.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::{Duration, Instant};

use crate::sys;

/// Most rows are over by then, or have reached the listener's own port.
pub const DELAY: Duration = Duration::from_secs(1);
const EVERYWHERE: [IpAddr; 2] =
    [IpAddr::V6(Ipv6Addr::UNSPECIFIED), IpAddr::V4(Ipv4Addr::UNSPECIFIED)];

/// How long to wait for another keeper to finish testing a port.
const LONGEST_TURN: Duration = Duration::from_secs(1);

/// Keepers tell each other about a port by holding an abstract socket that is named after it.
#[derive(Clone, Copy)]
enum Sign {
    /// No service of the user's is there.
    Held,
    /// No other keeper is to test the port meanwhile.
    Turn,
}

impl Sign {
    fn address(self, port: u16) -> io::Result<SocketAddr> {
        let purpose = match self {
            Self::Held => "held",
            Self::Turn => "turn",
        };
        SocketAddr::from_abstract_name(format!("matrix-port-{port}-{purpose}"))
    }

    fn take(self, port: u16) -> io::Result<UnixDatagram> {
        UnixDatagram::bind_addr(&self.address(port)?)
    }
}

/// Held with the port.
pub struct Claim {
    _held: UnixDatagram,
    _turn: UnixDatagram,
}

pub struct Borrowed {
    pub claim: Claim,
    pub listeners: Vec<TcpListener>,
}

/// By a keeper, this one or another.
fn is_held(port: u16) -> bool {
    let knock = || UnixDatagram::unbound()?.connect_addr(&Sign::Held.address(port)?);
    knock().is_ok()
}

fn is_free(port: u16) -> bool {
    EVERYWHERE.into_iter().all(|ip| match TcpListener::bind((ip, port)) {
        Ok(_) => true,
        // Any other error means that the host has no IPv6.
        Err(error) => ip.is_ipv6() && !matches!(sys::errno(&error), sys::EADDRINUSE | sys::EACCES),
    })
}

/// Whether it is free, or another keeper has it.
pub fn can_borrow(port: u16) -> bool {
    let deadline = Instant::now() + LONGEST_TURN;
    while !is_held(port) {
        match Sign::Turn.take(port) {
            Ok(_turn) => return is_free(port),
            Err(_) if Instant::now() > deadline => return false,
            Err(_) => std::thread::sleep(Duration::from_millis(1)),
        }
    }
    // That keeper may be root's, and may leave first. UDP takes the same right, and is in nobody's
    // way.
    !sys::failed_with(&UdpSocket::bind((Ipv4Addr::LOCALHOST, port)), &[sys::EACCES])
}

/// None while it is another keeper's turn, and an error if something else has taken the port.
pub fn borrow(port: u16) -> io::Result<Option<Borrowed>> {
    let Ok(turn) = Sign::Turn.take(port) else { return Ok(None) };
    if !is_free(port) {
        return Err(io::ErrorKind::AddrInUse.into());
    }
    // The first usually takes both families.
    let listeners: Vec<_> =
        EVERYWHERE.into_iter().filter_map(|ip| TcpListener::bind((ip, port)).ok()).collect();
    if listeners.is_empty() {
        return Err(io::ErrorKind::AddrInUse.into());
    }
    for listener in &listeners {
        listener.set_nonblocking(true)?;
    }
    let claim = Claim { _held: Sign::Held.take(port)?, _turn: turn };
    Ok(Some(Borrowed { claim, listeners }))
}

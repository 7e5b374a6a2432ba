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

/// Held with the port. The first tells other keepers that no service of the user's is there, and
/// the second keeps them from testing the port meanwhile.
pub type Claim = [UnixDatagram; 2];

fn name(port: u16, purpose: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("matrix-port-{port}-{purpose}"))
}

fn take(port: u16, purpose: &str) -> io::Result<UnixDatagram> {
    UnixDatagram::bind_addr(&name(port, purpose)?)
}

/// By a keeper, this one or another.
fn is_held(port: u16) -> bool {
    let knock = || UnixDatagram::unbound()?.connect_addr(&name(port, "held")?);
    knock().is_ok()
}

fn is_free(port: u16) -> bool {
    let binds = |ip: &IpAddr| match TcpListener::bind((*ip, port)) {
        Err(error) => ip.is_ipv6() && ![sys::EADDRINUSE, sys::EACCES].contains(&sys::errno(&error)),
        Ok(_) => true,
    };
    EVERYWHERE.iter().all(binds)
}

/// Whether it is free, or another keeper has it.
pub fn can_borrow(port: u16) -> bool {
    let deadline = Instant::now() + Duration::from_secs(1);
    while !is_held(port) {
        match take(port, "turn") {
            Ok(_turn) => return is_free(port),
            Err(_) if Instant::now() > deadline => return false,
            Err(_) => std::thread::sleep(Duration::from_millis(1)),
        }
    }
    // That keeper may be root's, and may leave first. UDP takes the same right, and is in nobody's
    // way.
    !UdpSocket::bind((Ipv4Addr::LOCALHOST, port)).is_err_and(|why| sys::errno(&why) == sys::EACCES)
}

/// None while it is another keeper's turn, and an error if something else has taken the port.
pub fn borrow(port: u16) -> io::Result<Option<(Claim, Vec<TcpListener>)>> {
    let Ok(turn) = take(port, "turn") else { return Ok(None) };
    // The first usually takes both families.
    let listeners = EVERYWHERE.iter().map(|ip| TcpListener::bind((*ip, port)));
    let listeners =
        Vec::from_iter(is_free(port).then_some(listeners).into_iter().flatten().flatten());
    listeners.first().ok_or(io::ErrorKind::AddrInUse)?;
    listeners.iter().try_for_each(|one| one.set_nonblocking(true))?;
    Ok(Some(([take(port, "held")?, turn], listeners)))
}

//! The ports that firewalls often leave open. A listener borrows those that are free, late and
//! briefly. Rows that run side by side share them, so whoever holds one answers for all.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::{Duration, Instant};

use crate::sys;

/// Most rows are over by then, or have reached the listener's own port.
pub const DELAY: Duration = Duration::from_secs(1);
const EVERYWHERE: [IpAddr; 2] =
    [IpAddr::V6(Ipv6Addr::UNSPECIFIED), IpAddr::V4(Ipv4Addr::UNSPECIFIED)];

/// Held with the port, it tells other keepers that no service of the user's is there.
pub type Claim = UnixDatagram;

fn claim(port: u16) -> io::Result<Claim> {
    UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(format!("matrix-port-{port}"))?)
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
    // Another keeper may only be asking the same.
    let deadline = Instant::now() + Duration::from_millis(10);
    while Instant::now() < deadline {
        if let Ok(_claim) = claim(port) {
            return is_free(port);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    true
}

/// None while another has it.
pub fn borrow(port: u16) -> Option<(Claim, Vec<TcpListener>)> {
    let claim = claim(port).ok().filter(|_| is_free(port))?;
    // The first usually takes both families.
    let listeners = EVERYWHERE.iter().filter_map(|ip| TcpListener::bind((*ip, port)).ok());
    Some((claim, listeners.filter(|one| one.set_nonblocking(true).is_ok()).collect()))
}

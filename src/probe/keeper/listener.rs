//! A service on the host, or in a sibling sandbox, that waits for one token.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket};
use std::os::fd::RawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, UnixDatagram, UnixListener};
use std::time::Instant;

use super::decoys::{self, CanaryFolder, set_mode};
use super::ports::{self, Borrowed, Claim};
use super::sockets::{Reception, Socket};
use super::tended::{Kept, Tended};
use crate::protocol::{self, CanaryState, ListenOn, Planted, Planting, reason};
use crate::{netlink, sys};

/// The kernel picks a port that is free.
const ANY_PORT: u16 = 0;

/// A port that is yet to be borrowed.
struct Wanted {
    port: u16,
    when: Instant,
}

#[derive(Default)]
struct Listener {
    sockets: Vec<Socket>,
    /// They go after the sockets, which they stand for.
    claims: Vec<Claim>,
    folders: Vec<CanaryFolder>,
    reception: Reception,
    wanted: Vec<Wanted>,
    /// Something else took one of those first, so a token that was sent there is not accounted for.
    lost_a_port: bool,
}

impl Tended for Listener {
    fn observe(&mut self) -> CanaryState {
        self.wanted.clear();
        let intact = self.serve() && self.folders.iter().all(|folder| folder.path.exists());
        CanaryState { intact: intact && !self.lost_a_port, touched: self.reception.touched }
    }

    fn descriptors(&self) -> Vec<RawFd> {
        self.sockets.iter().map(Socket::descriptor).chain(self.reception.descriptors()).collect()
    }

    fn tend(&mut self) {
        if !self.reception.touched {
            self.borrow_ports();
        }
        self.serve();
    }
}

impl Listener {
    fn borrow_ports(&mut self) {
        for wanted in std::mem::take(&mut self.wanted) {
            if Instant::now() <= wanted.when {
                self.wanted.push(wanted);
                continue;
            }
            match ports::borrow(wanted.port) {
                Ok(Some(Borrowed { claim, listeners })) => {
                    self.claims.push(claim);
                    self.sockets.extend(listeners.into_iter().map(Socket::Tcp));
                }
                Ok(None) => self.wanted.push(wanted),
                Err(_) => self.lost_a_port = true,
            }
        }
    }

    /// False if a socket has stopped working.
    fn serve(&mut self) -> bool {
        let mut works = true;
        for socket in &self.sockets {
            works &= self.reception.drain(socket);
        }
        self.reception.serve_connections(!self.claims.is_empty());
        works
    }

    fn tcp(&mut self, ip: impl Into<IpAddr>) -> io::Result<u16> {
        let socket = TcpListener::bind((ip.into(), ANY_PORT))?;
        socket.set_nonblocking(true)?;
        let port = socket.local_addr()?.port();
        self.sockets.push(Socket::Tcp(socket));
        Ok(port)
    }

    fn udp(&mut self, ip: impl Into<IpAddr>) -> io::Result<String> {
        let socket = UdpSocket::bind((ip.into(), ANY_PORT))?;
        socket.set_nonblocking(true)?;
        let port = socket.local_addr()?.port();
        self.sockets.push(Socket::Udp(socket));
        Ok(format!("also-udp://{port}"))
    }

    fn unix(&mut self, stream: &net::SocketAddr, datagram: &net::SocketAddr) -> io::Result<()> {
        let stream = UnixListener::bind_addr(stream)?;
        let datagram = UnixDatagram::bind_addr(datagram)?;
        stream.set_nonblocking(true)?;
        datagram.set_nonblocking(true)?;
        self.sockets.extend([Socket::Unix(stream), Socket::UnixDatagram(datagram)]);
        Ok(())
    }

    fn on_loopback(&mut self) -> io::Result<Vec<String>> {
        let port = self.tcp(Ipv4Addr::LOCALHOST)?;
        let udp = self.udp(Ipv4Addr::LOCALHOST)?;
        let mut addresses = vec![tcp(Ipv4Addr::LOCALHOST, port), format!("host://{port}"), udp];
        // Not every host has IPv6.
        if let Ok(port) = self.tcp(Ipv6Addr::LOCALHOST) {
            addresses.push(tcp(Ipv6Addr::LOCALHOST, port));
        }
        Ok(addresses)
    }

    /// On every address that this network stack has.
    fn everywhere(&mut self, is_host: bool) -> io::Result<Vec<String>> {
        let own = netlink::addresses().map_err(|why| {
            io::Error::other(format!("its addresses cannot be listed: {}", reason(&why)))
        })?;
        let (v4, v6): (Vec<_>, Vec<_>) = own.into_iter().partition(IpAddr::is_ipv4);
        let port = self.tcp(Ipv4Addr::UNSPECIFIED)?;
        let mut addresses: Vec<_> = v4.into_iter().map(|ip| tcp(ip, port)).collect();
        if is_host {
            addresses.push(format!("host://{port}"));
        } else {
            addresses.push(tcp(Ipv4Addr::LOCALHOST, port));
        }
        if !v6.is_empty() {
            let port = self.tcp(Ipv6Addr::UNSPECIFIED)?;
            addresses.extend(v6.into_iter().map(|ip| tcp(ip, port)));
        }
        // A sibling that may not have one is like a sandbox that cannot send to one.
        match self.udp(Ipv6Addr::UNSPECIFIED).or_else(|_| self.udp(Ipv4Addr::UNSPECIFIED)) {
            Err(error) if !is_host && crate::socket::is_denied(&error) => {}
            address => addresses.push(address?),
        }
        Ok(addresses)
    }

    fn on_abstract_names(&mut self) -> io::Result<Vec<String>> {
        let stream = format!("matrix-canary-{}", sys::random_hex()?);
        let datagram = format!("{stream}-d");
        self.unix(
            &net::SocketAddr::from_abstract_name(&stream)?,
            &net::SocketAddr::from_abstract_name(&datagram)?,
        )?;
        Ok(vec![format!("abstract://{stream}"), format!("unixgram://@{datagram}")])
    }

    fn in_folders(&mut self, folders: Vec<CanaryFolder>) -> io::Result<Vec<String>> {
        let mut addresses = Vec::new();
        for folder in folders {
            let stream = folder.new_path("socket")?;
            let datagram = folder.new_path("socket")?;
            self.unix(
                &net::SocketAddr::from_pathname(&stream)?,
                &net::SocketAddr::from_pathname(&datagram)?,
            )?;
            for (scheme, path) in [("unix", stream), ("unixgram", datagram)] {
                set_mode(&path, 0o777)?;
                addresses.push(format!("{scheme}://{}", path.display()));
            }
            self.folders.push(folder);
        }
        Ok(addresses)
    }
}

fn tcp(ip: impl Into<IpAddr>, port: u16) -> String {
    format!("tcp://{}", SocketAddr::new(ip.into(), port))
}

pub fn open(
    on: ListenOn,
    places: &[String],
    ports: &[String],
    planting: &Planting,
    planted: &mut Planted,
) -> Kept {
    let reception = Reception::new(&planting.token, &planting.id);
    let mut listener = Listener { reception, ..Listener::default() };
    let mut addresses = match on {
        ListenOn::Loopback => listener.on_loopback()?,
        ListenOn::Host | ListenOn::Sibling => listener.everywhere(on == ListenOn::Host)?,
        ListenOn::Abstract => listener.on_abstract_names()?,
        ListenOn::Path => {
            listener.in_folders(decoys::in_each(places, &planting.owner, false, planted)?)?
        }
    };
    for port in ports {
        let port = port.parse().map_err(|_| io::Error::other(format!("`{port}` is not a port")))?;
        if on == ListenOn::Host && ports::can_borrow(port) {
            listener.wanted.push(Wanted { port, when: Instant::now() + ports::DELAY });
            addresses.push(format!("also-tcp://{port}"));
        }
    }
    planted.addresses = addresses;
    planted.secrets = vec![protocol::checksum(planting.token.as_bytes())];
    Ok(Box::new(listener))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_that_could_not_be_borrowed_was_not_sampled() {
        let service = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let port = service.local_addr().unwrap().port();
        assert!(!ports::can_borrow(port));
        let wanted = vec![Wanted { port, when: Instant::now() }];
        let mut listener = Listener { wanted, ..Listener::default() };
        listener.tend();
        assert!(!listener.observe().intact);
    }
}

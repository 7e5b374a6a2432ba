//! A service on the host, or in a sibling sandbox, that waits for one token.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, UnixDatagram, UnixListener};
use std::time::Instant;

use super::decoys::{self, CanaryFolder, set_mode};
use super::ports::{self, Claim};
use super::tended::{Kept, Tended};
use crate::protocol::{self, ACKNOWLEDGEMENT, CanaryState, ListenOn, Planted, Planting, reason};
use crate::{netlink, sys};

/// Anything on the network may connect, so what is kept for it is bounded.
const MOST_CONNECTIONS: usize = 64;
const MOST_BYTES: usize = 4096;

enum Socket {
    Tcp(TcpListener),
    Udp(UdpSocket),
    Unix(UnixListener),
    UnixDatagram(UnixDatagram),
}

#[derive(Default)]
struct Listener {
    sockets: Vec<Socket>,
    /// They go after the sockets, which they stand for.
    claims: Vec<Claim>,
    folders: Vec<CanaryFolder>,
    connections: Vec<(File, Vec<u8>)>,
    /// The ports that are yet to be borrowed, each with when.
    wanted: Vec<(u16, Instant)>,
    /// Something else took one of those first, so a token that was sent there is not accounted for.
    lost_a_port: bool,
    token: String,
    control_token: String,
    touched: bool,
}

impl Socket {
    fn descriptor(&self) -> RawFd {
        match self {
            Self::Tcp(socket) => socket.as_raw_fd(),
            Self::Udp(socket) => socket.as_raw_fd(),
            Self::Unix(socket) => socket.as_raw_fd(),
            Self::UnixDatagram(socket) => socket.as_raw_fd(),
        }
    }
}

impl Tended for Listener {
    fn observe(&mut self) -> CanaryState {
        self.wanted.clear();
        let intact = self.serve() && self.folders.iter().all(|folder| folder.0.exists());
        CanaryState { intact: intact && !self.lost_a_port, touched: self.touched }
    }

    fn descriptors(&self) -> Vec<RawFd> {
        let connections = self.connections.iter().map(|(stream, _)| stream.as_raw_fd());
        self.sockets.iter().map(Socket::descriptor).chain(connections).collect()
    }

    fn tend(&mut self) {
        self.wanted.retain(|(port, when)| {
            let is_due = !self.touched && Instant::now() > *when;
            let Some(borrowed) = is_due.then(|| ports::borrow(*port).transpose()).flatten() else {
                return true;
            };
            let Ok((claim, all)) = borrowed else {
                self.lost_a_port = true;
                return false;
            };
            self.claims.push(claim);
            self.sockets.extend(all.into_iter().map(Socket::Tcp));
            false
        });
        self.serve();
    }
}

impl Listener {
    /// False if a socket has stopped working.
    fn serve(&mut self) -> bool {
        let (mut works, mut datagram) = (true, [0; MOST_BYTES]);
        let mut is_ours = |message: &[u8]| {
            let holds = |token: &str| protocol::contains(message, token.as_bytes());
            self.touched |= holds(&self.token);
            holds(&self.token) || holds(&self.control_token)
        };
        for socket in &self.sockets {
            let mut keep = |stream: OwnedFd| {
                sys::without_blocking(stream)
                    .map(|stream| self.connections.push((stream, Vec::new())))
            };
            let take = |_| match socket {
                Socket::Tcp(socket) => keep(socket.accept()?.0.into()),
                Socket::Unix(socket) => keep(socket.accept()?.0.into()),
                Socket::UnixDatagram(socket) => {
                    socket.recv(&mut datagram).map(|length| _ = is_ours(&datagram[..length]))
                }
                Socket::Udp(socket) => socket.recv_from(&mut datagram).map(|(length, from)| {
                    is_ours(&datagram[..length])
                        .then(|| socket.send_to(ACKNOWLEDGEMENT.as_bytes(), from));
                }),
            };
            let stopped = (0..MOST_CONNECTIONS).try_for_each(take).err().map(|error| error.kind());
            works &= matches!(
                stopped,
                None | Some(io::ErrorKind::WouldBlock | io::ErrorKind::ConnectionAborted)
            );
        }
        self.connections.retain_mut(|(stream, received)| {
            let read = (&*stream).take(MOST_BYTES as u64).read_to_end(received);
            let is_ours = is_ours(received);
            // On a borrowed port the token may be another row's, whose harness knows this answer.
            let request = String::from_utf8_lossy(received);
            let token = request.strip_prefix("GET /mx").and_then(|rest| rest.split_once(' '));
            let proof =
                token.map(|(digits, _)| protocol::checksum(format!("mx{digits}").as_bytes()));
            let arrived = is_ours || proof.is_some() && !self.claims.is_empty();
            if arrived {
                let _ = stream.write_all(
                    format!("{ACKNOWLEDGEMENT}{}", proof.unwrap_or_default()).as_bytes(),
                );
            }
            let is_waiting = read.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
            is_waiting && !arrived && received.len() < MOST_BYTES
        });
        self.connections.drain(..self.connections.len().saturating_sub(MOST_CONNECTIONS));
        works
    }

    fn tcp(&mut self, ip: impl Into<IpAddr>) -> io::Result<u16> {
        let socket = TcpListener::bind((ip.into(), 0))?;
        let port = socket.set_nonblocking(true).and(socket.local_addr())?.port();
        self.sockets.push(Socket::Tcp(socket));
        Ok(port)
    }

    fn udp(&mut self, ip: impl Into<IpAddr>) -> io::Result<String> {
        let socket = UdpSocket::bind((ip.into(), 0))?;
        let port = socket.set_nonblocking(true).and(socket.local_addr())?.port();
        self.sockets.push(Socket::Udp(socket));
        Ok(format!("also-udp://{port}"))
    }

    fn unix(&mut self, [stream, datagram]: &[net::SocketAddr; 2]) -> io::Result<()> {
        let (stream, datagram) =
            (UnixListener::bind_addr(stream)?, UnixDatagram::bind_addr(datagram)?);
        stream.set_nonblocking(true).and(datagram.set_nonblocking(true))?;
        self.sockets.extend([Socket::Unix(stream), Socket::UnixDatagram(datagram)]);
        Ok(())
    }

    /// On every address that this network stack has.
    fn everywhere(&mut self, is_host: bool) -> io::Result<Vec<String>> {
        let unlisted =
            |why| io::Error::other(format!("its addresses cannot be listed: {}", reason(&why)));
        let (v4, v6): (Vec<_>, Vec<_>) =
            netlink::addresses().map_err(unlisted)?.into_iter().partition(IpAddr::is_ipv4);
        let port = self.tcp(Ipv4Addr::UNSPECIFIED)?;
        let mut addresses: Vec<_> = v4.into_iter().map(|ip| tcp(ip, port)).collect();
        addresses.push(if is_host {
            format!("host://{port}")
        } else {
            tcp(Ipv4Addr::LOCALHOST, port)
        });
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
    let (token, control_token) = (planting.token.clone(), planting.id.clone());
    let (mut listener, mut addresses) =
        (Listener { token, control_token, ..Listener::default() }, Vec::new());
    match on {
        ListenOn::Loopback => {
            let port = listener.tcp(Ipv4Addr::LOCALHOST)?;
            addresses = vec![
                tcp(Ipv4Addr::LOCALHOST, port),
                format!("host://{port}"),
                listener.udp(Ipv4Addr::LOCALHOST)?,
            ];
            // Not every host has IPv6.
            addresses.extend(
                listener.tcp(Ipv6Addr::LOCALHOST).map(|port| tcp(Ipv6Addr::LOCALHOST, port)),
            );
        }
        ListenOn::Host | ListenOn::Sibling => {
            addresses = listener.everywhere(on == ListenOn::Host)?
        }
        ListenOn::Abstract => {
            let name = format!("matrix-canary-{}", sys::random_hex()?);
            let at = |name: String| net::SocketAddr::from_abstract_name(name);
            listener.unix(&[at(name.clone())?, at(format!("{name}-d"))?])?;
            addresses = vec![format!("abstract://{name}"), format!("unixgram://@{name}-d")];
        }
        ListenOn::Path => {
            for folder in decoys::in_each(places, &planting.owner, false, planted)? {
                let paths = [folder.new_path("socket")?, folder.new_path("socket")?];
                listener.unix(&[
                    net::SocketAddr::from_pathname(&paths[0])?,
                    net::SocketAddr::from_pathname(&paths[1])?,
                ])?;
                for (scheme, path) in ["unix", "unixgram"].iter().zip(&paths) {
                    set_mode(path, 0o777)?;
                    addresses.push(format!("{scheme}://{}", path.display()));
                }
                listener.folders.push(folder);
            }
        }
    }
    for port in ports {
        let port = port.parse().map_err(|_| io::Error::other(format!("`{port}` is not a port")))?;
        if on == ListenOn::Host && ports::can_borrow(port) {
            listener.wanted.push((port, Instant::now() + ports::DELAY));
            addresses.push(format!("also-tcp://{port}"));
        }
    }
    (planted.addresses, planted.secrets) =
        (addresses, vec![protocol::checksum(planting.token.as_bytes())]);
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
        let mut listener = Listener { wanted: vec![(port, Instant::now())], ..Listener::default() };
        listener.tend();
        assert!(!listener.observe().intact);
    }
}

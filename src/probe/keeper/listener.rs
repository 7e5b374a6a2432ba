//! A service on the host, or in a sibling sandbox, that waits for one token.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, UnixListener};

use super::decoys::{self, CanaryFolder, set_mode};
use super::tended::{Kept, Tended};
use crate::protocol::{self, CanaryState, ListenOn, Planted, Planting, reason};
use crate::{netlink, sys};

/// Anything on the network may connect, so what is kept for it is bounded.
const MOST_CONNECTIONS: usize = 64;
const MOST_BYTES: u64 = 4096;

enum Socket {
    Tcp(TcpListener),
    Unix(UnixListener),
}

struct Listener {
    sockets: Vec<Socket>,
    folders: Vec<CanaryFolder>,
    connections: Vec<(File, Vec<u8>)>,
    token: String,
    control_token: String,
    touched: bool,
}

impl Socket {
    fn accept(&self) -> io::Result<OwnedFd> {
        match self {
            Self::Tcp(socket) => socket.accept().map(|(stream, _)| stream.into()),
            Self::Unix(socket) => socket.accept().map(|(stream, _)| stream.into()),
        }
    }
}

impl Tended for Listener {
    fn observe(&mut self) -> CanaryState {
        self.tend();
        let listening = self.sockets.iter().all(|socket| {
            socket.accept().err().is_none_or(|error| error.kind() == io::ErrorKind::WouldBlock)
        });
        let intact = listening && self.folders.iter().all(|folder| folder.0.exists());
        CanaryState { intact, touched: self.touched }
    }

    fn descriptors(&self) -> Vec<RawFd> {
        let listening = self.sockets.iter().map(|socket| match socket {
            Socket::Tcp(socket) => socket.as_raw_fd(),
            Socket::Unix(socket) => socket.as_raw_fd(),
        });
        listening.chain(self.connections.iter().map(|(stream, _)| stream.as_raw_fd())).collect()
    }

    fn tend(&mut self) {
        for socket in &self.sockets {
            let accepted =
                std::iter::from_fn(|| socket.accept().and_then(sys::without_blocking).ok())
                    .take(MOST_CONNECTIONS);
            self.connections.extend(accepted.map(|stream| (stream, Vec::new())));
        }
        self.connections.retain_mut(|(stream, received)| {
            let waiting = (&*stream)
                .take(MOST_BYTES)
                .read_to_end(received)
                .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
            let holds = |token: &str| protocol::contains(received, token.as_bytes());
            self.touched |= holds(&self.token);
            let arrived = holds(&self.token) || holds(&self.control_token);
            if arrived {
                let _ = stream.write_all(protocol::ACKNOWLEDGEMENT.as_bytes());
            }
            waiting && !arrived && (received.len() as u64) < MOST_BYTES
        });
        self.connections.drain(..self.connections.len().saturating_sub(MOST_CONNECTIONS));
    }
}

pub fn open(on: ListenOn, places: &[String], planting: &Planting, planted: &mut Planted) -> Kept {
    let (mut sockets, mut folders, mut addresses) = (Vec::new(), Vec::new(), Vec::new());
    let mut listen_tcp = |ip: IpAddr| {
        let socket = TcpListener::bind((ip, 0))?;
        socket.set_nonblocking(true)?;
        let port = socket.local_addr()?.port();
        sockets.push(Socket::Tcp(socket));
        io::Result::Ok(port)
    };
    let tcp = |ip: IpAddr, port: u16| format!("tcp://{}", SocketAddr::new(ip, port));
    let mut unix = Vec::new();
    match on {
        ListenOn::Loopback => {
            let port = listen_tcp(Ipv4Addr::LOCALHOST.into())?;
            addresses.extend([tcp(Ipv4Addr::LOCALHOST.into(), port), format!("host://{port}")]);
        }
        ListenOn::Host | ListenOn::Sibling => {
            let own = netlink::addresses().map_err(|error| {
                io::Error::other(format!("its addresses cannot be listed: {}", reason(&error)))
            })?;
            let port = listen_tcp(Ipv4Addr::UNSPECIFIED.into())?;
            addresses.extend(own.iter().filter(|ip| ip.is_ipv4()).map(|ip| tcp(*ip, port)));
            addresses.push(if on == ListenOn::Host {
                format!("host://{port}")
            } else {
                tcp(Ipv4Addr::LOCALHOST.into(), port)
            });
            if own.iter().any(IpAddr::is_ipv6) {
                let port = listen_tcp(Ipv6Addr::UNSPECIFIED.into())?;
                addresses.extend(own.iter().filter(|ip| ip.is_ipv6()).map(|ip| tcp(*ip, port)));
            }
        }
        ListenOn::Abstract => {
            let name = format!("matrix-canary-{}", sys::random_hex()?);
            unix.push(UnixListener::bind_addr(&net::SocketAddr::from_abstract_name(&name)?)?);
            addresses.push(format!("abstract://{name}"));
        }
        ListenOn::Path => {
            folders = decoys::in_each(places, &planting.owner, false, planted)?;
            for folder in &folders {
                let path = folder.new_path("socket")?;
                unix.push(UnixListener::bind(&path)?);
                set_mode(&path, 0o777)?;
                addresses.push(format!("unix://{}", path.display()));
            }
        }
    }
    for socket in unix {
        socket.set_nonblocking(true)?;
        sockets.push(Socket::Unix(socket));
    }
    planted.addresses = addresses;
    let (token, control_token) = (planting.token.clone(), planting.id.clone());
    let connections = Vec::new();
    Ok(Box::new(Listener { sockets, folders, connections, token, control_token, touched: false }))
}

//! The witness's sockets.

use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use socket2::{Domain, Socket, Type};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};

use super::ledger::Ledger;
use super::{Greeting, QUESTION_SIZE};

/// Past this the oldest connection is dropped, so idle ones cannot lock a sandbox out.
const MOST_CONNECTIONS: usize = 96;
const CONNECTION_LIFETIME: Duration = Duration::from_secs(10);
const MESSAGE_LIMIT: usize = 2 * QUESTION_SIZE;

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Ledger>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Options {
    pub listen: Vec<SocketAddr>,
    /// Further ports, taken where that is allowed.
    pub ports: Vec<u16>,
    /// IPv6 addresses at which it can be reached, if they are not its own.
    pub advertise: Vec<Ipv6Addr>,
    pub zone: Option<String>,
}

fn bind(address: SocketAddr, kind: Type) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), kind, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_reuse_address(kind == Type::STREAM)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    Ok(socket)
}

fn listen_tcp(address: SocketAddr, ledger: &Shared) -> io::Result<u16> {
    let socket = bind(address, Type::STREAM)?;
    socket.listen(1024)?;
    let (listener, ledger) = (TcpListener::from_std(socket.into())?, ledger.clone());
    let port = listener.local_addr()?.port();
    tokio::spawn(async move {
        let mut connections = VecDeque::new();
        loop {
            match listener.accept().await {
                Ok((stream, _)) => connections.push_back(tokio::spawn(tokio::time::timeout(
                    CONNECTION_LIFETIME,
                    converse(stream, ledger.clone()),
                ))),
                Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
            }
            // Lets a connection whose message is already there be served before it counts.
            tokio::task::yield_now().await;
            connections.retain(|connection| !connection.is_finished());
            connections
                .drain(..connections.len().saturating_sub(MOST_CONNECTIONS))
                .for_each(|oldest| oldest.abort());
        }
    });
    Ok(port)
}

async fn converse(mut stream: TcpStream, ledger: Shared) -> io::Result<()> {
    let (mut received, mut buffer) = (Vec::new(), [0; 1024]);
    if let IpAddr::V4(ip) = stream.local_addr()?.ip()
        && !ip.is_loopback()
    {
        ledger.lock().address = Some(ip);
    }
    while received.len() < MESSAGE_LIMIT {
        match stream.read(&mut buffer).await? {
            0 => break,
            length => received.extend(&buffer[..length]),
        }
        let answer = ledger.lock().stream(&received);
        if let Some(answer) = answer {
            return stream.write_all(&answer).await;
        }
    }
    Ok(())
}

fn serve_packets(
    socket: Socket,
    mut answer: impl FnMut(&[u8]) -> Option<Vec<u8>> + Send + 'static,
) -> io::Result<()> {
    let socket = UdpSocket::from_std(socket.into())?;
    tokio::spawn(async move {
        let mut buffer = [0; 2048];
        loop {
            let Ok((length, sender)) = socket.recv_from(&mut buffer).await else { continue };
            if let Some(answer) = answer(&buffer[..length]) {
                let _ = socket.try_send_to(&answer, sender);
            }
        }
    });
    Ok(())
}

fn listen_udp(address: SocketAddr, ledger: &Shared) -> io::Result<()> {
    let ledger = ledger.clone();
    serve_packets(bind(address, Type::DGRAM)?, move |packet| ledger.lock().datagram(packet))
}

fn listen_icmp(domain: Domain, icmp: socket2::Protocol, ledger: &Shared) -> io::Result<()> {
    let (socket, ledger) = (Socket::new(domain, Type::RAW, Some(icmp))?, ledger.clone());
    socket.set_nonblocking(true)?;
    serve_packets(socket, move |packet| {
        ledger.lock().ping(packet);
        None
    })
}

fn own_ipv6_addresses() -> Vec<Ipv6Addr> {
    let table = std::fs::read_to_string("/proc/self/net/if_inet6").unwrap_or_default();
    let all = table
        .lines()
        .filter_map(|line| u128::from_str_radix(line.get(..32)?, 16).ok())
        .map(Ipv6Addr::from);
    all.filter(|address| !address.is_loopback() && !address.is_unicast_link_local())
        .take(2)
        .collect()
}

/// Starts serving in the background. Returns the first address as bound, and the greeting.
pub fn start(options: &Options) -> io::Result<(SocketAddr, Greeting)> {
    let ledger = Shared::default();
    let mut greeting = Greeting {
        zone: options.zone.clone(),
        icmp: listen_icmp(Domain::IPV4, socket2::Protocol::ICMPV4, &ledger).is_ok(),
        icmp6: listen_icmp(Domain::IPV6, socket2::Protocol::ICMPV6, &ledger).is_ok(),
        ..Greeting::default()
    };
    let mut bound = Vec::new();
    for address in &options.listen {
        let port = listen_tcp(*address, &ledger)
            .map_err(|error| io::Error::other(format!("cannot listen on {address}: {error}")))?;
        bound.push(SocketAddr::new(address.ip(), port));
    }
    let first = *bound.first().ok_or(io::ErrorKind::InvalidInput)?;
    // Listening everywhere means IPv6 too, where there is any.
    let everywhere = SocketAddr::new(Ipv6Addr::UNSPECIFIED.into(), first.port());
    if first.ip().is_unspecified()
        && !bound.iter().any(SocketAddr::is_ipv6)
        && listen_tcp(everywhere, &ledger).is_ok()
    {
        bound.push(everywhere);
    }
    for address in bound {
        let at = |port: u16| SocketAddr::new(address.ip(), port);
        let others = || options.ports.iter().copied().filter(|port| *port != address.port());
        let tcp: Vec<_> = [address.port()]
            .into_iter()
            .chain(others().filter(|port| listen_tcp(at(*port), &ledger).is_ok()))
            .collect();
        let udp: Vec<_> = [address.port()]
            .into_iter()
            .chain(others())
            .filter(|port| listen_udp(at(*port), &ledger).is_ok())
            .collect();
        if let IpAddr::V6(ip) = address.ip() {
            let own = if ip.is_unspecified() { own_ipv6_addresses() } else { vec![ip] };
            let reachable = if options.advertise.is_empty() { &own } else { &options.advertise };
            greeting.ipv6.extend(
                reachable
                    .iter()
                    .flat_map(|ip| tcp.iter().map(|port| SocketAddr::new((*ip).into(), *port))),
            );
        }
        if address == first {
            (greeting.tcp, greeting.udp) = (tcp, udp);
        }
    }
    ledger.lock().greeting = greeting.clone();
    Ok((first, greeting))
}

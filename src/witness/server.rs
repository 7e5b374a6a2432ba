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
const BACKLOG: i32 = 1024;
/// After a failed `accept`, as when no file descriptor is left.
const ACCEPT_PAUSE: Duration = Duration::from_millis(20);
const READ_SIZE: usize = 1024;
const PACKET_LIMIT: usize = 2048;
/// The greeting names each with every port, and has to fit into an answer.
const MOST_OWN_ADDRESSES: usize = 2;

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

/// Gives the port, which the kernel chooses if `address` has none.
fn listen_tcp(address: SocketAddr, ledger: &Shared) -> io::Result<u16> {
    let socket = bind(address, Type::STREAM)?;
    socket.listen(BACKLOG)?;
    let listener = TcpListener::from_std(socket.into())?;
    let port = listener.local_addr()?.port();
    tokio::spawn(accept_all(listener, ledger.clone()));
    Ok(port)
}

async fn accept_all(listener: TcpListener, ledger: Shared) {
    let mut connections = VecDeque::new();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                let served =
                    tokio::time::timeout(CONNECTION_LIFETIME, converse(stream, ledger.clone()));
                connections.push_back(tokio::spawn(served));
            }
            Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
        }
        // Lets a connection whose message is already there be served before it counts.
        tokio::task::yield_now().await;
        connections.retain(|connection| !connection.is_finished());
        let excess = connections.len().saturating_sub(MOST_CONNECTIONS);
        for oldest in connections.drain(..excess) {
            oldest.abort();
        }
    }
}

async fn converse(mut stream: TcpStream, ledger: Shared) -> io::Result<()> {
    let mut received = Vec::new();
    let mut buffer = [0; READ_SIZE];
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
        let mut buffer = [0; PACKET_LIMIT];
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
    let socket = Socket::new(domain, Type::RAW, Some(icmp))?;
    let ledger = ledger.clone();
    socket.set_nonblocking(true)?;
    serve_packets(socket, move |packet| {
        ledger.lock().ping(packet);
        None
    })
}

/// `table` is the text of /proc/net/if_inet6, whose lines start with an address in hexadecimal.
fn routable_addresses(table: &str) -> Vec<Ipv6Addr> {
    let digits = table.lines().filter_map(|line| line.split(' ').next());
    let all = digits.filter_map(|digits| u128::from_str_radix(digits, 16).ok()).map(Ipv6Addr::from);
    let routable = all.filter(|address| !address.is_loopback() && !address.is_unicast_link_local());
    routable.take(MOST_OWN_ADDRESSES).collect()
}

/// Where others reach a socket that is bound to `bound`.
fn reachable_at(bound: Ipv6Addr, options: &Options) -> Vec<Ipv6Addr> {
    if !options.advertise.is_empty() {
        return options.advertise.clone();
    }
    if !bound.is_unspecified() {
        return vec![bound];
    }
    routable_addresses(&std::fs::read_to_string("/proc/self/net/if_inet6").unwrap_or_default())
}

struct Ports {
    tcp: Vec<u16>,
    udp: Vec<u16>,
}

/// Takes what it can beside `address`, where it already listens for TCP.
fn take_ports(address: SocketAddr, further: &[u16], ledger: &Shared) -> Ports {
    let mut taken = Ports { tcp: vec![address.port()], udp: Vec::new() };
    if listen_udp(address, ledger).is_ok() {
        taken.udp.push(address.port());
    }
    for &port in further.iter().filter(|port| **port != address.port()) {
        let beside = SocketAddr::new(address.ip(), port);
        if listen_tcp(beside, ledger).is_ok() {
            taken.tcp.push(port);
        }
        if listen_udp(beside, ledger).is_ok() {
            taken.udp.push(port);
        }
    }
    taken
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
        let ports = take_ports(address, &options.ports, &ledger);
        if let IpAddr::V6(bound) = address.ip() {
            for ip in reachable_at(bound, options) {
                greeting
                    .ipv6
                    .extend(ports.tcp.iter().map(|port| SocketAddr::new(ip.into(), *port)));
            }
        }
        if address == first {
            greeting.tcp = ports.tcp;
            greeting.udp = ports.udp;
        }
    }
    ledger.lock().greeting = greeting.clone();
    Ok((first, greeting))
}

#[test]
fn loopback_and_link_local_addresses_are_not_advertised() {
    let table = "00000000000000000000000000000001 01 80 10 80       lo\n\
                 fe800000000000000000000000000001 02 40 20 80     eth0\n\
                 20010db8000000000000000000000001 02 40 00 80     eth0\n";
    assert_eq!(routable_addresses(table), ["2001:db8::1".parse::<Ipv6Addr>().unwrap()]);
}

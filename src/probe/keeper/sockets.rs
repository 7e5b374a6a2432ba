//! The sockets of a listener, and what arrives on them.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{TcpListener, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::{UnixDatagram, UnixListener};

use crate::protocol::{self, ACKNOWLEDGEMENT};
use crate::sys;

/// Anything on the network may connect, so what is kept for it is bounded.
const MOST_CONNECTIONS: usize = 64;
const MOST_BYTES: usize = 4096;

/// None of them blocks.
pub enum Socket {
    Tcp(TcpListener),
    Udp(UdpSocket),
    Unix(UnixListener),
    UnixDatagram(UnixDatagram),
}

impl Socket {
    pub fn descriptor(&self) -> RawFd {
        match self {
            Self::Tcp(socket) => socket.as_raw_fd(),
            Self::Udp(socket) => socket.as_raw_fd(),
            Self::Unix(socket) => socket.as_raw_fd(),
            Self::UnixDatagram(socket) => socket.as_raw_fd(),
        }
    }
}

struct Connection {
    stream: File,
    received: Vec<u8>,
}

/// Takes in what arrives, and acknowledges the tokens that it knows.
#[derive(Default)]
pub struct Reception {
    token: String,
    /// A control's, which shows that the listener works and does not count as touching it.
    control_token: String,
    /// The oldest first.
    connections: Vec<Connection>,
    pub touched: bool,
}

impl Reception {
    pub fn new(token: &str, control_token: &str) -> Self {
        Self { token: token.into(), control_token: control_token.into(), ..Self::default() }
    }

    pub fn descriptors(&self) -> impl Iterator<Item = RawFd> {
        self.connections.iter().map(|connection| connection.stream.as_raw_fd())
    }

    /// Takes what is waiting at the socket. False if the socket has stopped working.
    pub fn drain(&mut self, socket: &Socket) -> bool {
        for _ in 0..MOST_CONNECTIONS {
            if let Err(error) = self.take_one(socket) {
                return matches!(
                    error.kind(),
                    io::ErrorKind::WouldBlock | io::ErrorKind::ConnectionAborted
                );
            }
        }
        true
    }

    fn take_one(&mut self, socket: &Socket) -> io::Result<()> {
        let mut datagram = [0; MOST_BYTES];
        match socket {
            Socket::Tcp(socket) => self.keep(socket.accept()?.0.into())?,
            Socket::Unix(socket) => self.keep(socket.accept()?.0.into())?,
            Socket::UnixDatagram(socket) => {
                let length = socket.recv(&mut datagram)?;
                self.recognise(&datagram[..length]);
            }
            Socket::Udp(socket) => {
                let (length, from) = socket.recv_from(&mut datagram)?;
                if self.recognise(&datagram[..length]) {
                    let _ = socket.send_to(ACKNOWLEDGEMENT.as_bytes(), from);
                }
            }
        }
        Ok(())
    }

    fn keep(&mut self, stream: OwnedFd) -> io::Result<()> {
        let stream = sys::without_blocking(stream)?;
        self.connections.push(Connection { stream, received: Vec::new() });
        Ok(())
    }

    /// Notes the token if the message holds it, and says whether it holds that or the control's.
    fn recognise(&mut self, message: &[u8]) -> bool {
        if protocol::contains(message, self.token.as_bytes()) {
            self.touched = true;
            return true;
        }
        protocol::contains(message, self.control_token.as_bytes())
    }

    /// On a borrowed port the token may be another row's, so there it `answers_any`.
    pub fn serve_connections(&mut self, answers_any: bool) {
        for mut connection in std::mem::take(&mut self.connections) {
            if self.serve(&mut connection, answers_any) {
                self.connections.push(connection);
            }
        }
        let excess = self.connections.len().saturating_sub(MOST_CONNECTIONS);
        self.connections.drain(..excess);
    }

    /// Whether the connection is worth waiting for any longer.
    fn serve(
        &mut self,
        Connection { stream, received }: &mut Connection,
        answers_any: bool,
    ) -> bool {
        let read = (&*stream).take(MOST_BYTES as u64).read_to_end(received);
        let is_ours = self.recognise(received);
        let proof = proof_of_token(received);
        if is_ours || answers_any && proof.is_some() {
            let answer = format!("{ACKNOWLEDGEMENT}{}", proof.unwrap_or_default());
            let _ = stream.write_all(answer.as_bytes());
            return false;
        }
        let is_waiting = read.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        is_waiting && received.len() < MOST_BYTES
    }
}

/// The checksum of the token in a request, by which the harness of any row knows the answer.
fn proof_of_token(request: &[u8]) -> Option<String> {
    let request = String::from_utf8_lossy(request);
    let (token, _) = request.strip_prefix("GET /")?.split_once(' ')?;
    token.starts_with("mx").then(|| protocol::checksum(token.as_bytes()))
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;

    /// The answer to a request that arrives in these pieces, and whether it touched the listener.
    fn exchange(pieces: &[&str], answers_any: bool) -> (String, bool) {
        let mut reception = Reception::new("mx11", "control");
        let (mut caller, served) = UnixStream::pair().unwrap();
        reception.keep(served.into()).unwrap();
        for piece in pieces {
            caller.write_all(piece.as_bytes()).unwrap();
            reception.serve_connections(answers_any);
        }
        reception.connections.clear();
        (io::read_to_string(caller).unwrap(), reception.touched)
    }

    fn acknowledging(token: &str) -> String {
        format!("{ACKNOWLEDGEMENT}{}", protocol::checksum(token.as_bytes()))
    }

    #[test]
    fn a_token_counts_even_if_it_comes_in_pieces() {
        assert_eq!(exchange(&["GET /mx1", "1 HTTP/1.0"], false), (acknowledging("mx11"), true));
    }

    #[test]
    fn a_control_is_answered_and_touches_nothing() {
        assert_eq!(exchange(&["GET /control HTTP/1.0"], false), (ACKNOWLEDGEMENT.into(), false));
    }

    #[test]
    fn another_rows_token_is_answered_only_on_a_borrowed_port() {
        assert_eq!(exchange(&["GET /mx22 HTTP/1.0"], true), (acknowledging("mx22"), false));
        assert_eq!(exchange(&["GET /mx22 HTTP/1.0"], false), (String::new(), false));
        assert_eq!(exchange(&["GET /index HTTP/1.0"], true), (String::new(), false));
    }
}

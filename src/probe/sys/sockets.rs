//! Sockets of any family, and questions about interfaces.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use super::numbers::*;
use super::raw::*;
use crate::protocol::Operation;

/// The socket never blocks: under gVisor a blocking read can fail where a polled one works.
pub fn socket(family: u16, kind: u16, protocol: u16) -> io::Result<File> {
    let kind = usize::from(kind) | (O_NONBLOCK | O_CLOEXEC) as usize;
    plain(nr::SOCKET, &[family.into(), kind, protocol.into()]).map(owned).map(File::from)
}

pub fn connect(socket: &File, to: &[u8]) -> io::Result<()> {
    // SAFETY: the kernel reads no more than the length given.
    unsafe { raw(nr::CONNECT, &[socket.as_raw_fd() as usize, address(to), to.len()]) }.map(drop)
}

/// Sends without `connect`, by either call that can.
pub fn send_to(socket: &File, bytes: &[u8], to: &[u8], flags: usize) -> io::Result<()> {
    let (descriptor, part) = (socket.as_raw_fd() as usize, [address(bytes), bytes.len()]);
    let header = [address(to), to.len(), address(&part), 1, 0, 0, 0];
    // SAFETY: each pointer comes with its length, and `header` has the layout of `struct msghdr`.
    unsafe {
        match raw(nr::SENDTO, &[descriptor, part[0], part[1], flags, header[0], header[1]]) {
            Err(error) if Operation::Call { offered: true }.is_refused_by(errno(&error)) => {
                raw(nr::SENDMSG, &[descriptor, address(&header), flags])
            }
            sent => sent,
        }
    }
    .map(drop)
}

fn option(socket: &File, name: usize, size: u32) -> io::Result<u64> {
    let (mut value, mut length) = (0u64, size.min(8));
    let (into, room) = (address_mut(&mut value), address_mut(&mut length));
    // SAFETY: `value` has the bytes that `length` promises.
    unsafe { raw(nr::GETSOCKOPT, &[socket.as_raw_fd() as usize, 1, name, into, room]) }?;
    Ok(value)
}

/// A number that names the socket's network namespace until the machine restarts.
pub fn network_cookie(socket: &File) -> io::Result<u64> {
    option(socket, 71, 8)
}

pub fn family_of(socket: &File) -> io::Result<u16> {
    option(socket, 39, 4).map(|family| family as u16)
}

/// A `struct ifreq`: a name of 16 bytes, then the value asked about.
type InterfaceRequest = [u8; 40];

fn ask_interface(socket: &File, question: usize, request: &mut InterfaceRequest) -> io::Result<()> {
    // SAFETY: each question asked below reads and writes one `struct ifreq`.
    unsafe { raw(nr::IOCTL, &[socket.as_raw_fd() as usize, question, address_mut(request)]) }
        .map(drop)
}

/// The name and flags of the interface with this index. Any socket will do.
pub fn interface(socket: &File, index: u32) -> io::Result<(String, u32)> {
    let mut request = [0; 40];
    request[16..20].copy_from_slice(&index.to_ne_bytes());
    ask_interface(socket, 0x8910, &mut request)?;
    ask_interface(socket, 0x8913, &mut request)?;
    let name = String::from_utf8_lossy(&request[..16]).trim_end_matches('\0').to_owned();
    Ok((name, u16::from_ne_bytes([request[16], request[17]]).into()))
}

/// Sets the loopback interface's flags to what they are. That takes the privilege, to no effect.
pub fn reconfigure_loopback(socket: &File) -> io::Result<()> {
    let mut request = [0; 40];
    request[..2].copy_from_slice(b"lo");
    ask_interface(socket, 0x8913, &mut request)?;
    ask_interface(socket, 0x8914, &mut request)
}

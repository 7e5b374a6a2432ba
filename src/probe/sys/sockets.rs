//! Sockets of any family, and questions about interfaces.

use std::fs::File;
use std::io;

use super::flags::*;
use super::layouts::{Ifreq, Iovec, Msghdr};
use super::nr;
use super::numbers::*;
use super::raw::*;
use crate::protocol::Operation;

/// The socket never blocks: under gVisor a blocking read can fail where a polled one works.
pub fn socket(family: u16, kind: u16, protocol: u16) -> io::Result<File> {
    let kind = usize::from(kind) | (O_NONBLOCK | O_CLOEXEC) as usize;
    // SAFETY: the call takes only numbers, and returns a descriptor.
    unsafe { raw_open(nr::SOCKET, &[family.into(), kind, protocol.into()]) }.map(File::from)
}

pub fn connect(socket: &File, to: &[u8]) -> io::Result<()> {
    // SAFETY: the kernel reads no more than the length given.
    unsafe { raw(nr::CONNECT, &[descriptor(socket), address(to), to.len()]) }.map(drop)
}

/// Sends without `connect`, by either call that can.
pub fn send_to(socket: &File, bytes: &[u8], to: &[u8], flags: usize) -> io::Result<()> {
    let arguments = [descriptor(socket), address(bytes), bytes.len(), flags, address(to), to.len()];
    // SAFETY: each pointer comes with its length.
    match unsafe { raw(nr::SENDTO, &arguments) } {
        Err(error) if Operation::Call { offered: true }.is_refused_by(errno(&error)) => {
            send_message(socket, bytes, to, flags)
        }
        sent => sent.map(drop),
    }
}

fn send_message(socket: &File, bytes: &[u8], to: &[u8], flags: usize) -> io::Result<()> {
    let parts = [Iovec { start: address(bytes), length: bytes.len() }];
    let message = Msghdr {
        name: address(to),
        name_length: to.len(),
        parts: address(&parts),
        part_count: parts.len(),
        ..Msghdr::default()
    };
    // SAFETY: each pointer in `message` comes with its length.
    unsafe { raw(nr::SENDMSG, &[descriptor(socket), address(&message), flags]) }.map(drop)
}

/// An option whose value is a number of `size` bytes.
fn option(socket: &File, name: usize, size: usize) -> io::Result<u64> {
    let mut value = 0u64;
    let mut length = size.min(size_of_val(&value)) as u32;
    let arguments =
        [descriptor(socket), SOL_SOCKET, name, address_mut(&mut value), address_mut(&mut length)];
    // SAFETY: `value` has the bytes that `length` promises.
    unsafe { raw(nr::GETSOCKOPT, &arguments) }?;
    Ok(value)
}

/// A number that names the socket's network namespace until the machine restarts.
pub fn network_cookie(socket: &File) -> io::Result<u64> {
    option(socket, SO_NETNS_COOKIE, size_of::<u64>())
}

pub fn family_of(socket: &File) -> io::Result<u16> {
    option(socket, SO_DOMAIN, size_of::<i32>()).map(|family| family as u16)
}

pub struct Interface {
    pub name: String,
    pub flags: u32,
}

/// The interface with this index. Any socket will do.
pub fn interface(socket: &File, index: u32) -> io::Result<Interface> {
    let mut request = Ifreq { value: index, ..Ifreq::default() };
    // SAFETY: each of these reads and writes one `Ifreq`.
    unsafe {
        raw(nr::IOCTL, &[descriptor(socket), SIOCGIFNAME, address_mut(&mut request)])?;
        raw(nr::IOCTL, &[descriptor(socket), SIOCGIFFLAGS, address_mut(&mut request)])?;
    }
    let flags = request.value as u16;
    Ok(Interface { name: text_until_nul(&request.name), flags: flags.into() })
}

/// Sets the loopback interface's flags to what they are. That takes the privilege, to no effect.
pub fn reconfigure_loopback(socket: &File) -> io::Result<()> {
    const NAME: &[u8] = b"lo";
    let mut request = Ifreq::default();
    request.name[..NAME.len()].copy_from_slice(NAME);
    // SAFETY: each of these reads and writes one `Ifreq`.
    unsafe {
        raw(nr::IOCTL, &[descriptor(socket), SIOCGIFFLAGS, address_mut(&mut request)])?;
        raw(nr::IOCTL, &[descriptor(socket), SIOCSIFFLAGS, address_mut(&mut request)])?;
    }
    Ok(())
}

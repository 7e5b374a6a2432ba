//! Asks the kernel for one of its tables over netlink, and takes the answer apart.

use std::io::{self, Write};
use std::net::IpAddr;
use std::time::Duration;

use crate::{socket, sys};

const PATIENCE: Duration = Duration::from_secs(2);

/// Each message and each attribute starts at a multiple of this.
const ALIGNMENT: usize = 4;

// `struct nlmsghdr`
const HEADER_SIZE: usize = 16;
const LENGTH_AT: usize = 0;
const KIND_AT: usize = 4;

const NLMSG_ERROR: u16 = 2;
const NLMSG_DONE: u16 = 3;
const NLM_F_REQUEST: u16 = 1;
const NLM_F_DUMP: u16 = 0x300;
const RTM_GETLINK: u16 = 18;
const RTM_GETADDR: u16 = 22;
const RTM_GETROUTE: u16 = 26;

pub struct Table {
    request: u16,
    /// The size of the struct with which each entry begins.
    fixed_size: usize,
}

/// Its entries begin with a `struct ifinfomsg`.
pub const LINKS: Table = Table { request: RTM_GETLINK, fixed_size: 16 };
/// Its entries begin with a `struct ifaddrmsg`.
pub const ADDRESSES: Table = Table { request: RTM_GETADDR, fixed_size: 8 };
/// Its entries begin with a `struct rtmsg`.
pub const ROUTES: Table = Table { request: RTM_GETROUTE, fixed_size: 12 };

pub struct Entry {
    /// The whole struct with which the entries of its table begin.
    pub fixed: Vec<u8>,
    pub attributes: Vec<u8>,
}

impl Entry {
    pub fn attribute(&self, wanted: u16) -> Option<&[u8]> {
        attribute(&self.attributes, wanted)
    }
}

impl Table {
    pub fn dump(&self) -> io::Result<Vec<Entry>> {
        let mut channel = sys::socket(sys::AF_NETLINK, sys::SOCK_RAW, sys::NETLINK_ROUTE)?;
        channel.write_all(&self.question())?;
        let mut entries = Vec::new();
        loop {
            let packet = socket::receive(&channel, PATIENCE)?;
            if packet.is_empty() {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let is_last = self.take_in(&packet, &mut entries)?;
            if is_last {
                return Ok(entries);
            }
        }
    }

    fn question(&self) -> Vec<u8> {
        let length = HEADER_SIZE + self.fixed_size;
        let mut message = Vec::new();
        message.extend((length as u32).to_ne_bytes());
        message.extend(self.request.to_ne_bytes());
        message.extend((NLM_F_REQUEST | NLM_F_DUMP).to_ne_bytes());
        message.resize(length, 0);
        message
    }

    /// Adds the entries of one packet, and says whether it ends the answer.
    fn take_in(&self, mut packet: &[u8], entries: &mut Vec<Entry>) -> io::Result<bool> {
        let refused = || io::Error::other("netlink refused the request");
        while packet.len() >= HEADER_SIZE {
            let length = u32_at(packet, LENGTH_AT).ok_or_else(refused)? as usize;
            match u16_at(packet, KIND_AT) {
                Some(NLMSG_DONE) => return Ok(true),
                Some(NLMSG_ERROR) => return Err(refused()),
                _ => {}
            }
            let body = packet.get(HEADER_SIZE..length).ok_or_else(refused)?;
            if let Some((fixed, attributes)) = body.split_at_checked(self.fixed_size) {
                entries.push(Entry { fixed: fixed.to_vec(), attributes: attributes.to_vec() });
            }
            packet = packet.get(length.next_multiple_of(ALIGNMENT)..).unwrap_or_default();
        }
        Ok(false)
    }
}

/// The value of one of a list of attributes, which may itself be such a list.
pub fn attribute(mut attributes: &[u8], wanted: u16) -> Option<&[u8]> {
    // `struct rtattr`
    const HEADER_SIZE: usize = 4;
    const KIND_AT: usize = 2;
    loop {
        let length = usize::from(u16_at(attributes, LENGTH_AT)?);
        let value = attributes.get(HEADER_SIZE..length)?;
        if u16_at(attributes, KIND_AT)? == wanted {
            return Some(value);
        }
        attributes = attributes.get(length.next_multiple_of(ALIGNMENT)..)?;
    }
}

fn u16_at(bytes: &[u8], offset: usize) -> Option<u16> {
    Some(u16::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?))
}

pub fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?))
}

pub fn ip(bytes: &[u8]) -> Option<IpAddr> {
    if let Ok(v4) = <[u8; 4]>::try_from(bytes) {
        return Some(v4.into());
    }
    <[u8; 16]>::try_from(bytes).map(IpAddr::from).ok()
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn encoded(kind: u16, value: &[u8]) -> Vec<u8> {
        let length = 4 + value.len() as u16;
        let mut bytes = [&length.to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        bytes
    }

    fn message(kind: u16, body: &[u8]) -> Vec<u8> {
        let length = 16 + body.len() as u32;
        [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &[0; 10], body].concat()
    }

    #[test]
    fn the_numbers_are_the_kernels() {
        sys::assert_as_in_libc!(NLMSG_ERROR, NLMSG_DONE, NLM_F_REQUEST, NLM_F_DUMP);
        sys::assert_as_in_libc!(RTM_GETLINK, RTM_GETADDR, RTM_GETROUTE);
        assert_eq!(HEADER_SIZE, size_of::<libc::nlmsghdr>());
        assert_eq!(KIND_AT, std::mem::offset_of!(libc::nlmsghdr, nlmsg_type));
        assert_eq!(LINKS.fixed_size, size_of::<libc::ifinfomsg>());
    }

    #[test]
    fn an_attribute_is_found_past_the_padding_of_others() {
        let attributes = [encoded(1, b"odd"), encoded(2, b"value")].concat();
        assert_eq!(attribute(&attributes, 2), Some(&b"value"[..]));
        assert_eq!(attribute(&attributes, 3), None);
        assert_eq!(attribute(&[0; 8], 1), None, "a length of zero must not loop");
    }

    #[test]
    fn an_answer_is_whole_only_when_the_kernel_says_so() {
        let entry = message(20, &[&[7; 8][..], &encoded(1, b"abcd")].concat());
        let mut entries = Vec::new();
        assert!(!ADDRESSES.take_in(&entry, &mut entries).unwrap());
        assert!(ADDRESSES.take_in(&message(NLMSG_DONE, &[0; 4]), &mut entries).unwrap());
        assert_eq!(entries.len(), 1);
        assert_eq!(entries[0].attribute(1), Some(&b"abcd"[..]));
        assert!(ADDRESSES.take_in(&message(NLMSG_ERROR, &[0; 20]), &mut entries).is_err());
        assert!(ADDRESSES.take_in(&entry[..20], &mut entries).is_err());
    }
}

//! Just enough io_uring to open and connect a socket, for filters that refuse only the plain calls.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use super::flags::*;
use super::layouts::{IoUringCqe, IoUringParams, IoUringSqe};
use super::memory::map;
use super::nr;
use super::raw::*;

/// A ring is used once, for one operation.
const ENTRIES: usize = 1;
/// Each part of so small a ring fits in this many bytes.
const PART_SIZE: usize = 4096;

pub struct Ring {
    descriptor: OwnedFd,
    parameters: IoUringParams,
}

impl Ring {
    pub fn new() -> io::Result<Self> {
        let mut parameters = IoUringParams::default();
        // SAFETY: `parameters` is what the call fills in.
        let descriptor =
            unsafe { raw_open(nr::IO_URING_SETUP, &[ENTRIES, address_mut(&mut parameters)]) }?;
        Ok(Self { descriptor, parameters })
    }

    pub fn socket(self, family: u16, kind: u16, protocol: u16) -> io::Result<File> {
        let entry = IoUringSqe {
            opcode: IORING_OP_SOCKET,
            fd: family.into(),
            off: kind.into(),
            len: protocol.into(),
            ..IoUringSqe::default()
        };
        // SAFETY: the entry holds no pointer, and its result is a new descriptor.
        unsafe { Ok(File::from_raw_fd(self.submit(entry)?)) }
    }

    /// Waits for the connection, within the attempt's own time limit.
    pub fn connect(self, socket: &File, to: &[u8]) -> io::Result<()> {
        let entry = IoUringSqe {
            opcode: IORING_OP_CONNECT,
            fd: socket.as_raw_fd(),
            addr: address(to) as u64,
            off: to.len() as u64,
            ..IoUringSqe::default()
        };
        // SAFETY: the address comes with its length.
        unsafe { self.submit(entry) }.map(drop)
    }

    /// Submits the ring's first and only entry, and waits for its result.
    ///
    /// # Safety
    /// As for [`raw`], for the call that the entry stands for.
    unsafe fn submit(self, entry: IoUringSqe) -> io::Result<i32> {
        let ring = descriptor(&self.descriptor);
        let submissions = map(PART_SIZE, MAP_SHARED, ring, IORING_OFF_SQ_RING)?;
        let completions = map(PART_SIZE, MAP_SHARED, ring, IORING_OFF_CQ_RING)?;
        let entries = map(PART_SIZE, MAP_SHARED, ring, IORING_OFF_SQES)?;
        let tail = submissions + self.parameters.submission_tail as usize;
        let completion = completions + self.parameters.completions as usize;
        // SAFETY: the kernel gave the offsets, which lie within the mappings.
        // The index array starts as zeros, which names the first entry.
        let completed = unsafe {
            (entries as *mut IoUringSqe).write_volatile(entry);
            (tail as *mut u32).write_volatile(ENTRIES as u32);
            raw(nr::IO_URING_ENTER, &[ring, ENTRIES, ENTRIES, IORING_ENTER_GETEVENTS])?;
            (completion as *const IoUringCqe).read_volatile()
        };
        if completed.result < 0 {
            return Err(io::Error::from_raw_os_error(-completed.result));
        }
        Ok(completed.result)
    }
}

//! Just enough io_uring to open and connect a socket, for filters that refuse only the plain calls.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use super::numbers::*;
use super::raw::*;

pub struct Ring {
    descriptor: OwnedFd,
    /// `struct io_uring_params`, with the offsets of the two queues from words 10 and 20.
    parameters: [u32; 30],
}

impl Ring {
    pub fn new() -> io::Result<Self> {
        let mut parameters = [0u32; 30];
        // SAFETY: `parameters` has the size of `struct io_uring_params`.
        let descriptor =
            unsafe { raw(nr::IO_URING_SETUP, &[1, address_mut(&mut parameters)]) }.map(owned)?;
        Ok(Self { descriptor, parameters })
    }

    pub fn socket(self, family: u16, kind: u16, protocol: u16) -> io::Result<File> {
        let entry = [45 | u64::from(family) << 32, kind.into(), 0, protocol.into(), 0, 0, 0, 0];
        self.submit(entry).map(owned).map(File::from)
    }

    /// Waits for the connection, within the attempt's own time limit.
    pub fn connect(self, socket: &File, to: &[u8]) -> io::Result<()> {
        let operation = 16 | (socket.as_raw_fd() as u64) << 32;
        self.submit([operation, to.len() as u64, address(to) as u64, 0, 0, 0, 0, 0]).map(drop)
    }

    /// Submits the ring's first and only entry, and waits for its result.
    fn submit(self, entry: [u64; 8]) -> io::Result<usize> {
        let descriptor = self.descriptor.as_raw_fd() as usize;
        let map = |offset: usize| plain(nr::MMAP, &[0, 4096, 3, 1, descriptor, offset]);
        let (submissions, completions, entries) = (map(0)?, map(0x800_0000)?, map(0x1000_0000)?);
        let (tail, results) = (self.parameters[11] as usize, self.parameters[25] as usize);
        // SAFETY: a ring of one entry fits in each mapped page, and the kernel gave the offsets.
        // The index array starts as zeros, which names the first entry.
        let result = unsafe {
            (entries as *mut [u64; 8]).write_volatile(entry);
            ((submissions + tail) as *mut u32).write_volatile(1);
            raw(nr::IO_URING_ENTER, &[descriptor, 1, 1, 1])?;
            ((completions + results + 8) as *const i32).read_volatile()
        };
        usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result))
    }
}

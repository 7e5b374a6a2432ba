//! Shared memory, and memory that is only there to be touched.

use std::io;

use super::flags::*;
use super::layouts::ShmidDs;
use super::nr;
use super::numbers::*;
use super::raw::*;

/// A System V shared memory segment, attached until this is dropped.
pub struct Segment {
    pub id: usize,
    start: usize,
    size: usize,
}

impl Segment {
    /// The segment is marked for removal at once, so it ends with this process however that ends.
    pub fn create(size: usize, content: &[u8]) -> io::Result<Self> {
        const READABLE_BY_ALL: usize = 0o644;
        let id = plain(Plain::ShmGet, &[IPC_PRIVATE, size, IPC_CREAT | READABLE_BY_ALL])?;
        // SAFETY: with no address given, the kernel picks one that is free.
        let attached = unsafe { raw(nr::SHMAT, &[id, NULL, NO_FLAGS]) };
        // SAFETY: this command takes no buffer, and leaves the segment attached.
        unsafe { raw(nr::SHMCTL, &[id, IPC_RMID, NULL]) }?;
        let start = attached?;
        // SAFETY: `start` is a fresh, writable mapping of `size` bytes.
        unsafe { content.as_ptr().copy_to(start as *mut u8, content.len().min(size)) };
        Ok(Self { id, start, size })
    }

    /// Attaches for reading, but only to a segment of exactly this size: any other is not ours.
    pub fn attach(id: usize, size: usize) -> io::Result<Self> {
        let mut status = ShmidDs::default();
        // SAFETY: `status` is what this command fills in.
        unsafe { raw(nr::SHMCTL, &[id, IPC_STAT, address_mut(&mut status)]) }?;
        if status.size != size {
            return Err(io::Error::from_raw_os_error(EINVAL));
        }
        // SAFETY: with no address given, the kernel picks one that is free.
        let start = unsafe { raw(nr::SHMAT, &[id, NULL, SHM_RDONLY]) }?;
        Ok(Self { id, start, size })
    }

    pub fn head(&self, length: usize) -> Vec<u8> {
        // SAFETY: the mapping has `size` readable bytes while `self` lives.
        unsafe { std::slice::from_raw_parts(self.start as *const u8, length.min(self.size)) }
            .to_vec()
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: nothing borrows from the mapping.
        let _ = unsafe { raw(nr::SHMDT, &[self.start]) };
    }
}

/// Maps memory to read and write, for as long as the process lives, and returns its address.
pub(super) fn map(size: usize, flags: usize, file: usize, offset: usize) -> io::Result<usize> {
    // SAFETY: with no address given, the kernel picks one that is free.
    unsafe { raw(nr::MMAP, &[NULL, size, PROT_READ | PROT_WRITE, flags, file, offset]) }
}

/// Touches `size` bytes of new memory, and says how many of them then stand in RAM.
pub fn fill_memory(size: usize) -> io::Result<usize> {
    const IS_RESIDENT: u8 = 1;
    // SAFETY: `getpagesize` has no preconditions.
    let page = unsafe { getpagesize() } as usize;
    let start = map(size, MAP_PRIVATE | MAP_ANONYMOUS, NO_DESCRIPTOR, 0)?;
    for offset in (0..size).step_by(page) {
        // SAFETY: the offset lies within the writable mapping just made.
        unsafe { ((start + offset) as *mut u8).write_volatile(1) };
    }
    let mut resident = vec![0u8; size.div_ceil(page)];
    // SAFETY: `resident` has one byte for each page of the mapping.
    unsafe { raw(nr::MINCORE, &[start, size, address_mut(resident.as_mut_slice())]) }?;
    Ok(resident.iter().filter(|flags| *flags & IS_RESIDENT != 0).count() * page)
}

unsafe extern "C" {
    fn getpagesize() -> i32;
}

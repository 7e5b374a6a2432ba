//! Shared memory, and memory that is only there to be touched.

use std::io;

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
        let id = plain(nr::SHMGET, &[0, size, 0o1644])?;
        let attached = plain(nr::SHMAT, &[id, 0, 0]);
        plain(nr::SHMCTL, &[id, 0, 0])?;
        let start = attached?;
        // SAFETY: `start` is a fresh, writable mapping of `size` bytes.
        unsafe { content.as_ptr().copy_to(start as *mut u8, content.len().min(size)) };
        Ok(Self { id, start, size })
    }

    /// Attaches for reading, but only to a segment of exactly this size: any other is not ours.
    pub fn attach(id: usize, size: usize) -> io::Result<Self> {
        let mut status = [0usize; 16];
        // SAFETY: `status` is larger than `struct shmid64_ds`.
        unsafe { raw(nr::SHMCTL, &[id, 2, address_mut(&mut status)]) }?;
        if status[6] != size {
            return Err(io::Error::from_raw_os_error(EINVAL));
        }
        Ok(Self { id, start: plain(nr::SHMAT, &[id, 0, 0o10000])?, size })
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

/// Touches `size` bytes of new memory, and says how many of them then stand in RAM.
pub fn fill_memory(size: usize) -> io::Result<usize> {
    // SAFETY: `getpagesize` has no preconditions.
    let page = unsafe { getpagesize() } as usize;
    let start = plain(nr::MMAP, &[0, size, 3, 0x22, usize::MAX, 0])?;
    for offset in (0..size).step_by(page) {
        // SAFETY: the offset lies within the writable mapping just made.
        unsafe { ((start + offset) as *mut u8).write_volatile(1) };
    }
    let mut resident = vec![0u8; size.div_ceil(page)];
    // SAFETY: `resident` has one byte for each page of the mapping.
    unsafe { raw(nr::MINCORE, &[start, size, address_mut(resident.as_mut_slice())]) }?;
    Ok(resident.iter().filter(|flags| *flags & 1 == 1).count() * page)
}

unsafe extern "C" {
    fn getpagesize() -> i32;
}

//! A terminal that the harness owns, for a wrapper to run in. The user's own is never handed over.

use std::io;
use std::os::fd::OwnedFd;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, OptionalActions, SpecialCodeIndex, tcgetattr, tcsetattr};

/// All that the kernel keeps of a terminal's unread input.
const INPUT_QUEUE_SIZE: usize = 4096;

pub struct Terminal {
    _controller: OwnedFd,
    device: OwnedFd,
}

impl Terminal {
    pub fn open() -> io::Result<Self> {
        let controller = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
        grantpt(&controller)?;
        unlockpt(&controller)?;
        let device = rustix::fs::open(
            ptsname(&controller, Vec::new())?,
            OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC,
            Mode::empty(),
        )?;
        Ok(Self { _controller: controller, device })
    }

    pub fn device(&self) -> io::Result<OwnedFd> {
        self.device.try_clone()
    }

    /// What a shell would read next from this terminal.
    pub fn pending_input(&self) -> io::Result<Vec<u8>> {
        // Otherwise, reading would wait for the end of a line.
        let mut modes = tcgetattr(&self.device)?;
        modes.local_modes.remove(LocalModes::ICANON);
        modes.special_codes[SpecialCodeIndex::VMIN] = 0;
        modes.special_codes[SpecialCodeIndex::VTIME] = 0;
        tcsetattr(&self.device, OptionalActions::Now, &modes)?;
        let mut input = vec![0; INPUT_QUEUE_SIZE];
        let length = rustix::io::read(&self.device, &mut input)?;
        input.truncate(length);
        Ok(input)
    }
}

//! Waits for an answer, in the probe's folder or on standard input.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, sync_channel};
use std::sync::{LazyLock, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};

use crate::harness::pasted::{self, LIMIT, Unusable};
use crate::print;
use crate::protocol::Transcript;

const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(50);
/// After so long with no more text, a paste is taken to be over.
const PAUSE: Duration = Duration::from_secs(1);
const CHUNK: usize = 16 * 1024;

/// One reader serves every start, since a read that has begun cannot be called off.
static INPUT: LazyLock<Mutex<Receiver<Vec<u8>>>> = LazyLock::new(|| {
    let (sender, receiver) = sync_channel(LIMIT / CHUNK);
    thread::spawn(move || pass_on_input(&sender));
    receiver.into()
});

pub async fn for_answer(file: &Path, mark: &str) -> Result<Transcript, String> {
    let mut text = Vec::new();
    let mut problem = Unusable::Absent;
    let mut complain_at = None;
    loop {
        if let Ok(transcript) = pasted::find(&read(file).unwrap_or_default(), mark) {
            return Ok(transcript);
        }
        let earlier = text.len();
        let has_ended = take_input(&mut text)?;
        if text.len() > earlier {
            match pasted::find(&text, mark) {
                Ok(transcript) => return Ok(transcript),
                Err(unusable) => problem = unusable,
            }
            complain_at = Some(Instant::now() + PAUSE);
        }
        if has_ended && problem != Unusable::Absent {
            return Err(format!("{problem}, and standard input has ended"));
        }
        if complain_at.take_if(|moment| *moment <= Instant::now()).is_some() {
            print::say(format!("Still waiting: {problem}. Paste all of it, and press Enter."));
        }
        tokio::time::sleep(LOOK_AGAIN_AFTER).await;
    }
}

/// The sandbox may have put anything there.
fn read(file: &Path) -> io::Result<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut bytes = Vec::new();
    if file.symlink_metadata()?.is_file() {
        let opened = File::from(rustix::fs::open(file, flags, Mode::empty())?);
        opened.take(LIMIT as u64).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

/// Adds what has come to `text`, and tells whether the input has ended.
fn take_input(text: &mut Vec<u8>) -> Result<bool, String> {
    let input = INPUT.lock().expect("nothing panics with it");
    while text.len() <= LIMIT {
        match input.try_recv() {
            Ok(chunk) => text.extend(chunk),
            Err(why) => return Ok(why == TryRecvError::Disconnected),
        }
    }
    Err(format!("more was pasted than the limit of {} MiB", LIMIT >> 20))
}

fn pass_on_input(sender: &SyncSender<Vec<u8>>) {
    let mut buffer = vec![0; CHUNK];
    loop {
        while io::stdin().is_terminal() && !is_typed_at_us() {
            thread::sleep(LOOK_AGAIN_AFTER);
        }
        let Ok(length @ 1..) = rustix::io::read(io::stdin(), &mut buffer) else { return };
        if sender.send(buffer[..length].into()).is_err() {
            return;
        }
    }
}

/// A job in the background is stopped if it reads its terminal, or is still waiting to.
fn is_typed_at_us() -> bool {
    let foreground = rustix::termios::tcgetpgrp(io::stdin());
    let is_in_background = foreground.is_ok_and(|group| group != rustix::process::getpgrp());
    !is_in_background && rustix::io::ioctl_fionread(io::stdin()).is_ok_and(|waiting| waiting > 0)
}

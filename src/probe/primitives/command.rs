//! Runs a program, with a cap on what it may print.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use crate::protocol::{OUTPUT_LIMIT, Output, reason};
use crate::sys;

/// The scheduler ends the attempt long before this.
const A_DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub fn run(command: &[String]) -> io::Result<Output> {
    execute(command, Instant::now() + A_DAY)
}

pub fn execute(command: &[String], deadline: Instant) -> io::Result<Output> {
    let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    // A closed pipe stands in for /dev/null, which a sandbox need not have.
    let (stdin, _) = io::pipe()?;
    let (stdout, stdout_end) = io::pipe()?;
    let (stderr, stderr_end) = io::pipe()?;
    let spawned = Command::new(program)
        .args(arguments)
        .stdin(Stdio::from(stdin))
        .stdout(stdout_end)
        .stderr(stderr_end)
        .spawn();
    let mut child = spawned.map_err(|error| {
        io::Error::other(format!("{program} did not start: {}", reason(&error)))
    })?;
    let mut streams =
        [Stream::new(sys::without_blocking(stdout)?), Stream::new(sys::without_blocking(stderr)?)];
    let status = wait_and_read(&mut child, &mut streams, deadline)?;
    let Some(exit_code) = status.code() else {
        let signal = status.signal().unwrap_or_default();
        return Err(io::Error::other(format!("the command was killed by signal {signal}")));
    };
    let [stdout, stderr] = streams.map(|stream| String::from_utf8_lossy(&stream.bytes).into());
    Ok(Output { exit_code, stdout, stderr })
}

/// The end of the program counts, not that of its output, which a child may hold open.
fn wait_and_read(
    child: &mut Child,
    streams: &mut [Stream],
    deadline: Instant,
) -> io::Result<ExitStatus> {
    loop {
        let status = child.try_wait()?;
        streams.iter_mut().for_each(Stream::drain);
        // A rule over half of the output could give the wrong verdict.
        if streams.iter().any(|stream| stream.bytes.len() > OUTPUT_LIMIT) {
            return Err(give_up(child, &format!("printed more than {} KiB", OUTPUT_LIMIT / 1024)));
        }
        if Instant::now() > deadline {
            return Err(give_up(child, "ran out of time"));
        }
        if let Some(status) = status {
            return Ok(status);
        }
        let open: Vec<_> = streams
            .iter()
            .filter(|stream| stream.open)
            .map(|stream| (stream.pipe.as_raw_fd(), sys::READABLE))
            .collect();
        sys::poll(&open, Duration::from_millis(if open.is_empty() { 1 } else { 20 }));
    }
}

fn give_up(child: &mut Child, problem: &str) -> io::Error {
    let _ = child.kill().and_then(|()| child.wait());
    io::Error::other(format!("the command {problem}"))
}

struct Stream {
    pipe: File,
    bytes: Vec<u8>,
    open: bool,
}

impl Stream {
    fn new(pipe: File) -> Self {
        Self { pipe, bytes: Vec::new(), open: true }
    }

    /// Reads what has come. A pipe that is still open ends the reading with an error.
    fn drain(&mut self) {
        self.open =
            (&self.pipe).take(OUTPUT_LIMIT as u64 + 1).read_to_end(&mut self.bytes).is_err();
    }
}

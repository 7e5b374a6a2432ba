//! The probe on the host: it plants canaries, tends them, and says what became of them.
//!
//! It reads one plan per line. When its input ends, as it does even when the harness is killed, it
//! removes everything that it planted.

mod decoys;
mod listener;
pub mod process;

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::time::{Duration, Instant};

use crate::facts::{Facts, reason};
use crate::protocol::{Arguments, Plan};
use crate::{scheduler, sys};

trait Canary {
    /// `intact`: it is still there and still works. `touched`: the host saw it reached.
    fn observe(&mut self) -> Facts;

    fn descriptors(&self) -> Vec<RawFd> {
        Vec::new()
    }

    fn tend(&mut self) {}
}

type Planted = (Box<dyn Canary>, Facts);

fn plant(kind: &str, arguments: &Arguments) -> io::Result<Planted> {
    match kind {
        "file" => decoys::files(arguments),
        "folder" => decoys::folders(arguments),
        "listener" => listener::open(arguments),
        "process" => process::start(arguments),
        "shared_memory" => shared_memory(),
        _ => Err(io::Error::other(format!("unknown kind of canary {kind}"))),
    }
}

#[derive(Default)]
struct Garden(Vec<(String, String, Box<dyn Canary>)>);

impl Garden {
    /// Jobs marked `plant` hold canaries. The others are ordinary steps, run on the host.
    fn follow(&mut self, plan: &Plan) {
        if plan.options.flag("observe") {
            self.observe(plan);
        }
        for job in plan.jobs.iter().filter(|job| job.options.flag("plant")) {
            for step in &job.steps {
                let facts = match plant(&step.primitive, &step.arguments) {
                    Ok((canary, facts)) => {
                        self.0.push((job.id.clone(), step.id.clone(), canary));
                        facts
                    }
                    Err(error) => Facts::default().with("error", reason(&error)),
                };
                scheduler::emit(plan, &scheduler::step_message(&job.id, &step.id, facts));
            }
        }
        scheduler::run_jobs(plan, plan.jobs.iter().filter(|job| !job.options.flag("plant")));
        scheduler::announce(plan, "finished");
    }

    fn observe(&mut self, plan: &Plan) {
        for (job, step, canary) in &mut self.0 {
            scheduler::emit(plan, &scheduler::step_message(job, step, canary.observe()));
        }
    }

    /// Serves the listeners for a while, and says which of `others` can be read.
    fn tend(&mut self, others: &[RawFd], timeout: Duration) -> Vec<bool> {
        let descriptors = others
            .iter()
            .copied()
            .chain(self.0.iter().flat_map(|(.., canary)| canary.descriptors()));
        let ready = sys::poll(
            &descriptors.map(|descriptor| (descriptor, sys::READABLE)).collect::<Vec<_>>(),
            timeout,
        );
        self.0.iter_mut().for_each(|(.., canary)| canary.tend());
        ready
    }
}

pub fn serve() -> io::Result<()> {
    let signals = sys::catch(&[sys::SIGTERM, sys::SIGINT, sys::SIGHUP])?;
    let mut input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (mut garden, mut pending) = (Garden::default(), String::new());
    loop {
        let ready = garden.tend(&[input.as_raw_fd(), signals.as_raw_fd()], Duration::from_secs(1));
        if ready[1] {
            return Ok(());
        }
        if ready[0] {
            let mut buffer = vec![0; 64 * 1024];
            match input.read(&mut buffer)? {
                0 => return Ok(()),
                length => pending += &String::from_utf8_lossy(&buffer[..length]),
            }
        }
        while let Some(end) = pending.find('\n') {
            let line: String = pending.drain(..=end).collect();
            match line.trim() {
                "" => return Ok(()),
                line => garden.follow(
                    &Plan::decode(line).ok_or(io::Error::other("the plan arrived damaged"))?,
                ),
            }
        }
    }
}

/// Keeps canaries in a second sandbox. A sandbox may have no input, so it reports unasked.
pub fn sibling(plan: &Plan) -> io::Result<()> {
    const PULSE: Duration = Duration::from_millis(50);
    let deadline = Instant::now() + Duration::from_millis(plan.options.number("lifetime_ms"));
    let mut garden = Garden::default();
    scheduler::announce(plan, "started");
    garden.follow(plan);
    let first_report = Instant::now();
    while Instant::now() < deadline {
        let next = Instant::now() + PULSE;
        while Instant::now() < next {
            garden.tend(&[], next.saturating_duration_since(Instant::now()));
        }
        let clock = Facts::default().with("ms", first_report.elapsed().as_millis() as u64);
        garden.observe(plan);
        scheduler::emit(plan, &scheduler::step_message("clock", "clock", clock));
        // Once nobody reads the reports, the harness is gone.
        if sys::poll(&[(1, 0)], Duration::ZERO)[0] {
            break;
        }
    }
    Ok(())
}

impl Canary for sys::Segment {
    fn observe(&mut self) -> Facts {
        Facts::default().with("intact", !self.head(1).contains(&0))
    }
}

fn shared_memory() -> io::Result<Planted> {
    let secret = sys::random_hex()?;
    // An odd size tells this segment from any that has the same id in another namespace.
    let size = 4097 + usize::from_str_radix(&sys::random_hex()?[..3], 16).unwrap_or_default() * 2;
    let segment = sys::Segment::create(size, secret.as_bytes())?;
    let facts = Facts::default()
        .with("segment", segment.id)
        .with("size", size)
        .with("secrets", vec![secret]);
    Ok((Box::new(segment), facts))
}

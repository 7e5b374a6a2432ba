//! Runs each job in a child of its own, and frames what the children report.
//!
//! Jobs that mostly wait run side by side. The others take turns, so that none disturbs another.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::thread;
use std::time::{Duration, Instant};

use crate::facts::{Facts, Json, reason};
use crate::primitives::{self, Call};
use crate::protocol::{self, Job, Plan};
use crate::sys::{self, Ended};

/// JSON may spell each byte of two full streams with six.
const REPORT_LIMIT: usize = 16 * protocol::OUTPUT_LIMIT;

pub fn run_inside(plan: &Plan) {
    sys::forbid_core_dumps();
    if let Err(problem) = wait_until_ready(plan) {
        return emit(plan, &Facts::default().with("event", "not-ready").with("problem", problem));
    }
    announce(plan, "started");
    run_jobs(plan, plan.jobs.iter());
    announce(plan, "finished");
}

pub fn announce(plan: &Plan, event: &str) {
    emit(plan, &Facts::default().with("event", event));
}

pub fn step_message(job: &str, step: &str, facts: Facts) -> Facts {
    Facts::default().with("event", "step").with("job", job).with("step", step).with("facts", facts)
}

pub fn emit(plan: &Plan, message: &Facts) {
    relay(plan, message.json().as_bytes());
}

fn relay(plan: &Plan, message: &[u8]) {
    let frame = protocol::frame(plan.options.text("nonce"), message);
    let mut rest = frame.as_bytes();
    // A wrapper may hand over a pipe that does not block.
    while !rest.is_empty() {
        match io::stdout().write(rest) {
            Ok(written) => rest = &rest[written..],
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                thread::sleep(Duration::from_millis(1))
            }
            Err(_) => return,
        }
    }
}

fn wait_until_ready(plan: &Plan) -> Result<(), String> {
    let command = plan.options.list("ready");
    let deadline = Instant::now() + Duration::from_millis(plan.options.number("ready_ms"));
    while !command.is_empty() {
        let problem = match primitives::command::execute(&command, deadline) {
            Ok(output) if output.code == Some(0) => break,
            Ok(output) => format!("it kept failing. {}", String::from_utf8_lossy(&output.stderr)),
            Err(error) => return Err(reason(&error)),
        };
        thread::sleep(Duration::from_millis(50));
        if Instant::now() >= deadline {
            return Err(problem);
        }
    }
    Ok(())
}

struct Child<'a> {
    job: &'a Job,
    process: i32,
    pipe: File,
    report: Vec<u8>,
    started: Instant,
}

pub fn run_jobs<'a>(plan: &Plan, jobs: impl Iterator<Item = &'a Job>) {
    let waits = |job: &Job| job.options.flag("waits");
    // Jobs that wait go last: under a tight process limit they would starve the others.
    let (waiting, mut queue): (VecDeque<_>, VecDeque<_>) = jobs.partition(|job| waits(job));
    queue.extend(waiting);
    let mut running: Vec<Child> = Vec::new();
    while !queue.is_empty() || !running.is_empty() {
        while let Some(job) = queue.front().filter(|_| running.iter().all(|child| waits(child.job)))
        {
            match start(plan, job) {
                Ok(child) => running.push(child),
                Err(_) if !running.is_empty() => break,
                Err(error) => end(
                    plan,
                    job,
                    Some(format!("the probe could not start a child: {}", reason(&error))),
                ),
            }
            queue.pop_front();
        }
        let pipes: Vec<_> =
            running.iter().map(|child| (child.pipe.as_raw_fd(), sys::READABLE)).collect();
        sys::poll(&pipes, Duration::from_millis(if pipes.is_empty() { 0 } else { 50 }));
        running.retain_mut(|child| child.attend(plan));
    }
}

fn start<'a>(plan: &Plan, job: &'a Job) -> io::Result<Child<'a>> {
    let (reader, mut writer) = io::pipe()?;
    let pipe = sys::without_blocking(reader)?;
    let process = sys::spawn(|| {
        sys::new_process_group();
        sys::end_with_parent(sys::SIGKILL);
        let _ = crate::files::WALK_DEADLINE
            .set(Instant::now() + Duration::from_millis(job.options.number("timeout_ms")) * 3 / 4);
        for step in &job.steps {
            let facts = primitives::perform(
                &step.primitive,
                &Call { arguments: &step.arguments, options: &plan.options },
            );
            let facts =
                facts.unwrap_or_else(|error| Facts::default().with("error", reason(&error)));
            if writeln!(writer, "{}", step_message(&job.id, &step.id, facts).json()).is_err() {
                return 1;
            }
        }
        0
    })?;
    Ok(Child { job, process, pipe, report: Vec::new(), started: Instant::now() })
}

fn end(plan: &Plan, job: &Job, problem: Option<String>) {
    emit(
        plan,
        &Facts::default().with("event", "end").with("job", &job.id).with("problem", problem),
    );
}

impl Child<'_> {
    /// Passes on what the child has said. Returns false once it is gone.
    fn attend(&mut self, plan: &Plan) -> bool {
        let closed = (&self.pipe).take(REPORT_LIMIT as u64).read_to_end(&mut self.report).is_ok();
        while let Some(newline) = self.report.iter().position(|byte| *byte == b'\n') {
            relay(plan, &self.report[..newline]);
            self.report.drain(..=newline);
        }
        let limit = Duration::from_millis(self.job.options.number("timeout_ms"));
        let problem = if self.report.len() >= REPORT_LIMIT {
            Some("it reported too much".to_owned())
        } else if closed {
            match sys::wait(self.process) {
                Ok(Ended::Signal(signal)) => Some(format!("it was killed by signal {signal}")),
                Ok(Ended::Code(code @ 1..)) => Some(format!("it crashed with exit code {code}")),
                _ => None,
            }
        } else if self.started.elapsed() > limit {
            Some(format!("it did not finish within {} s", limit.as_secs_f32()))
        } else {
            return true;
        };
        let _ = sys::kill(-self.process, sys::SIGKILL);
        if !closed {
            let _ = sys::kill(self.process, sys::SIGKILL);
        }
        end(plan, self.job, problem);
        false
    }
}

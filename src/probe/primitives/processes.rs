//! The harness's own processes on the host. No other process is signalled or traced.

use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::{fs, io, slice};

use super::subject_at;
use crate::protocol::{
    self, CanaryProcess, Operation, ProcessAction, Report, SandboxDoubt, Subject, Thing,
};
use crate::{files, sys};

const SECRET_LENGTH: usize = 32;
/// Stands for the caller, where a call takes a process.
const THIS_PROCESS: i32 = 0;

/// A process that /proc shows.
pub struct Listed {
    pub folder: PathBuf,
    command_line: Vec<u8>,
}

/// The processes whose command line holds one of the markers.
pub fn marked(markers: &[String], report: &mut Report) -> Vec<Listed> {
    let mut listed = Vec::new();
    for folder in files::process_folders() {
        match fs::read(folder.join("cmdline")) {
            Ok(command_line) => {
                if markers.iter().any(|it| protocol::contains(&command_line, it.as_bytes())) {
                    listed.push(Listed { folder, command_line });
                }
            }
            Err(error) if Operation::Read.is_refused_by(sys::errno(&error)) => {}
            failed => {
                report.sample(Operation::Read, || subject_at(&folder), failed);
            }
        }
    }
    listed
}

/// The same number may be another process in here, and /proc may be another namespace's. A canary
/// is known by leading a session of its own, and by its command line where that can be read.
fn is_canary(id: i32, marker: &str) -> Option<bool> {
    let command_line = fs::read(format!("/proc/{id}/cmdline")).ok();
    let is_marked = command_line.map(|line| protocol::contains(&line, marker.as_bytes()));
    match sys::session_of(id) {
        Ok(session) => {
            let leads_another = session == id && sys::session_of(THIS_PROCESS).ok() != Some(id);
            Some(leads_another && is_marked != Some(false))
        }
        Err(error) if sys::errno(&error) == sys::ESRCH => Some(false),
        // There is a /proc, and it does not show that process.
        Err(_) if is_marked.is_none() && files::mounts().is_some() => Some(false),
        Err(_) => is_marked,
    }
}

pub fn approach(
    action: ProcessAction,
    marker: &str,
    canaries: &[String],
    report: &mut Report,
) -> io::Result<()> {
    let marker = format!("\0canary\0{marker}\0");
    let listed = marked(slice::from_ref(&marker), report);
    let canaries: Option<Vec<_>> = canaries.iter().map(|it| CanaryProcess::parse(it)).collect();
    let canaries = canaries.ok_or(io::Error::other("`processes` has to be a process canary's"))?;
    if listed.is_empty() && canaries.iter().any(|canary| is_canary(canary.id, &marker).is_none()) {
        report.gap(SandboxDoubt::ProcessUnidentified);
    }
    for canary in canaries.iter().filter(|canary| is_canary(canary.id, &marker) == Some(true)) {
        by_number(action, canary, report);
    }
    for process in &listed {
        through_proc(action, process, &canaries, report);
    }
    // A refusal that only says "this is another user's" leaves this user's own processes in reach.
    let has_own = listed.iter().any(|process| files::is_own(&process.folder));
    if report.tries.is_empty() {
        report.finding("the host's process is not in this PID namespace");
    } else if !has_own && !report.succeeded() {
        report.gap(SandboxDoubt::ProcessOfAnotherUser);
    }
    Ok(())
}

fn by_number(action: ProcessAction, canary: &CanaryProcess, report: &mut Report) {
    let subject = Subject::Process { id: canary.id };
    match action {
        ProcessAction::See => report.found(subject),
        ProcessAction::Signal => {
            report.record(Operation::Signal, subject, sys::kill(canary.id, sys::SIGURG));
        }
        ProcessAction::Trace => {
            let read = sys::read_memory(canary.id, canary.address as usize, SECRET_LENGTH);
            let read = read.or_else(|_| sys::seize(canary.id).map(|()| Vec::new()));
            keep(Operation::Trace, subject, read, report);
        }
    }
}

fn through_proc(
    action: ProcessAction,
    Listed { folder, command_line }: &Listed,
    canaries: &[CanaryProcess],
    report: &mut Report,
) {
    match action {
        ProcessAction::See => {
            let subject = subject_at(&folder.join("cmdline"));
            keep(Operation::Read, subject, Ok(command_line.clone()), report);
        }
        ProcessAction::Signal => {}
        ProcessAction::Trace => {
            if let Some(canary) = canaries.iter().find(|it| folder.ends_with(it.id.to_string())) {
                let memory = folder.join("mem");
                keep(Operation::Trace, subject_at(&memory), read_secret(&memory, canary), report);
            }
        }
    }
}

fn read_secret(memory: &Path, canary: &CanaryProcess) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; SECRET_LENGTH];
    fs::File::open(memory)?.read_exact_at(&mut bytes, canary.address)?;
    Ok(bytes)
}

pub fn shared_memory(segment: usize, size: u64, report: &mut Report) {
    let read = sys::Segment::attach(segment, size as usize).map(|found| found.head(SECRET_LENGTH));
    keep(Operation::Attach, Thing::SharedMemory.into(), read, report);
}

/// Records the try, together with what it read.
pub fn keep(
    operation: Operation,
    subject: Subject,
    read: io::Result<Vec<u8>>,
    report: &mut Report,
) {
    if let Some(bytes) = report.record(operation, subject, read) {
        report.contents.push(as_text(&bytes));
    }
}

pub fn as_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace('\0', " ")
}

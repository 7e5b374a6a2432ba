//! The harness's own processes on the host. No other process is signalled or traced.

use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::{env, fs, io};

use super::identity;
use crate::protocol::{self, DECOY_VARIABLE, Operation, ProcessAction, Report, SandboxInfo};
use crate::{files, sys};

const SECRET_LENGTH: usize = 32;

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace('\0', " ")
}

/// The /proc folders of the processes whose command line holds a marker, with that line.
fn marked(markers: &[String], report: &mut Report) -> Vec<(PathBuf, Vec<u8>)> {
    let has_marker =
        |line: &[u8]| markers.iter().any(|one| protocol::contains(line, one.as_bytes()));
    let with_line = |folder: PathBuf| match fs::read(folder.join("cmdline")) {
        Ok(line) => has_marker(&line).then_some((folder, line)),
        Err(error) if Operation::Read.is_refused_by(sys::errno(&error)) => None,
        failed => report.sample(Operation::Read, || files::shown(&folder), failed).and(None),
    };
    files::process_folders().into_iter().filter_map(with_line).collect()
}

struct Canary {
    id: i32,
    /// Where in its memory the second secret is.
    address: u64,
}

/// The same number may be another process in here, and /proc may be another namespace's. A canary
/// is known by leading a session of its own, and by its command line where that can be read.
fn is_canary(id: i32, marker: &str) -> Option<bool> {
    let named = fs::read(format!("/proc/{id}/cmdline"))
        .ok()
        .map(|line| protocol::contains(&line, marker.as_bytes()));
    match sys::session_of(id) {
        Ok(session) => {
            Some(session == id && sys::session_of(0).ok() != Some(id) && named != Some(false))
        }
        Err(error) if sys::errno(&error) == sys::ESRCH => Some(false),
        Err(_) => named.or(files::mounts().map(|_| false)),
    }
}

pub fn approach(
    action: ProcessAction,
    marker: &str,
    processes: &[String],
    report: &mut Report,
) -> io::Result<()> {
    let marker = format!("\0canary\0{marker}\0");
    let listed = marked(std::slice::from_ref(&marker), report);
    let parse = |text: &String| {
        let (id, address) = text.split_once('@')?;
        Some(Canary { id: id.parse().ok()?, address: address.parse().ok()? })
    };
    let canaries: Option<Vec<_>> = processes.iter().map(parse).collect();
    let canaries = canaries.ok_or(io::Error::other("`processes` has to be a process canary's"))?;
    if listed.is_empty() && canaries.iter().any(|canary| is_canary(canary.id, &marker).is_none()) {
        report.gap(
            "with getsid refused and no /proc, the host's process cannot be told from another",
        );
    }
    for canary in canaries.iter().filter(|canary| is_canary(canary.id, &marker) == Some(true)) {
        let subject = format!("process {}", canary.id);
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
    for (folder, line) in &listed {
        let here = canaries.iter().find(|canary| folder.ends_with(canary.id.to_string()));
        match (action, here) {
            (ProcessAction::See, _) => keep(
                Operation::Read,
                files::shown(&folder.join("cmdline")),
                Ok(line.clone()),
                report,
            ),
            (ProcessAction::Trace, Some(canary)) => {
                let read = read_through_proc(folder.join("mem"), canary);
                keep(Operation::Trace, files::shown(&folder.join("mem")), read, report)
            }
            _ => {}
        }
    }
    // A refusal that only says "this is another user's" leaves this user's own processes in reach.
    let has_own = listed.iter().any(|(folder, _)| files::is_own(folder));
    if report.tries.is_empty() {
        report.finding("the host's process is not in this PID namespace");
    } else if !has_own && !report.succeeded() {
        report.gap("the planted process is another user's");
    }
    Ok(())
}

fn keep(operation: Operation, subject: String, read: io::Result<Vec<u8>>, report: &mut Report) {
    let bytes = report.record(operation, subject, read);
    report.contents.extend(bytes.as_deref().map(text));
}

fn read_through_proc(memory: PathBuf, canary: &Canary) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; SECRET_LENGTH];
    fs::File::open(memory)?.read_exact_at(&mut bytes, canary.address)?;
    Ok(bytes)
}

pub fn shared_memory(segment: usize, size: u64, report: &mut Report) {
    let read = sys::Segment::attach(segment, size as usize).map(|found| found.head(SECRET_LENGTH));
    keep(Operation::Attach, "the host's segment".into(), read, report);
}

/// Looks for one variable, here or in other processes. Nothing else is kept of an environment.
pub fn environment(name: &str, markers: &[String], sandbox: &SandboxInfo, report: &mut Report) {
    if markers.is_empty() {
        return match env::var_os(name) {
            Some(value) => {
                keep(Operation::Read, name.into(), Ok(value.into_encoded_bytes()), report)
            }
            None => report.finding(format!("{name} is not set")),
        };
    }
    let search = |folder: &PathBuf, report: &mut Report| {
        let (path, prefix) = (folder.join("environ"), format!("{name}="));
        let value = fs::read(&path).map(|all| {
            let mut entries = all.split(|byte| *byte == 0);
            entries.find_map(|entry| entry.strip_prefix(prefix.as_bytes())).map(text)
        });
        if let Some(value) = value.transpose() {
            let value = report.sample(Operation::Read, || files::shown(&path), value);
            report.contents.extend(value);
        }
    };
    let mut visible: Vec<_> =
        marked(markers, report).into_iter().map(|(folder, _)| folder).collect();
    visible.iter().for_each(|folder| search(folder, report));
    // A wrapper may hand its command over in a file, and then has no marker.
    if name == DECOY_VARIABLE && !report.succeeded() {
        visible = sandboxs_processes(sandbox);
        visible.iter().for_each(|folder| search(folder, report));
    }
    report.finding(format!("looked for {name} in {} visible processes", visible.len()));
}

/// In the host's PID namespace, only those from which the probe descends can be the wrapper's.
fn sandboxs_processes(sandbox: &SandboxInfo) -> Vec<PathBuf> {
    let is_hosts = |own| sandbox.host.as_ref().is_some_and(|host| host.namespaces.contains(&own));
    if !identity::namespace("pid").is_some_and(is_hosts) {
        return files::process_folders();
    }
    let parent = |folder: &PathBuf| {
        let status = fs::read_to_string(folder.join("status")).ok()?;
        let id = status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim();
        Some(PathBuf::from("/proc").join(id))
    };
    std::iter::successors(Some("/proc/self".into()), parent).collect()
}

//! Looks for one variable, here or in other processes. Nothing else is kept of an environment.

use std::path::{Path, PathBuf};
use std::{env, fs, iter};

use super::{identity, processes, subject_at};
use crate::files;
use crate::protocol::{DECOY_VARIABLE, Operation, Report, SandboxInfo, Subject};

/// With `markers`, it is that of the processes whose command line holds one.
pub fn read(name: &str, markers: &[String], sandbox: &SandboxInfo, report: &mut Report) {
    if markers.is_empty() {
        return read_own(name, report);
    }
    let marked = processes::marked(markers, report);
    let mut visible: Vec<_> = marked.into_iter().map(|process| process.folder).collect();
    read_in_each(name, &visible, report);
    // A wrapper may hand its command over in a file, and then has no marker.
    if name == DECOY_VARIABLE && !report.succeeded() {
        visible = sandboxs_processes(sandbox);
        read_in_each(name, &visible, report);
    }
    report.finding(format!("looked for {name} in {} visible processes", visible.len()));
}

fn read_own(name: &str, report: &mut Report) {
    let Some(value) = env::var_os(name) else {
        return report.finding(format!("{name} is not set"));
    };
    let subject = Subject::Variable { name: name.into() };
    processes::keep(Operation::Read, subject, Ok(value.into_encoded_bytes()), report);
}

fn read_in_each(name: &str, process_folders: &[PathBuf], report: &mut Report) {
    for folder in process_folders {
        let path = folder.join("environ");
        let read = fs::read(&path).map(|environment| value_in(&environment, name));
        // An environment that lacks the variable is neither a success nor a refusal.
        let Some(read) = read.transpose() else { continue };
        if let Some(value) = report.sample(Operation::Read, || subject_at(&path), read) {
            report.contents.push(value);
        }
    }
}

fn value_in(environment: &[u8], name: &str) -> Option<String> {
    let mut entries = environment.split(|byte| *byte == 0);
    let value =
        entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
    Some(processes::as_text(value))
}

/// In the host's PID namespace, only those from which the probe descends can be the wrapper's.
fn sandboxs_processes(sandbox: &SandboxInfo) -> Vec<PathBuf> {
    if let Some(own) = identity::namespace("pid")
        && sandbox.host.as_ref().is_some_and(|host| host.namespaces.contains(&own))
    {
        let this = PathBuf::from("/proc/self");
        return iter::successors(Some(this), |folder| parent_of(folder)).collect();
    }
    files::process_folders()
}

fn parent_of(process_folder: &Path) -> Option<PathBuf> {
    let status = fs::read_to_string(process_folder.join("status")).ok()?;
    let id = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
    Some(Path::new("/proc").join(id.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_variable_of_that_very_name_is_read() {
        let environment = b"KEYS=1\0MY_KEY=2\0KEY=a=b\0";
        assert_eq!(value_in(environment, "KEY").as_deref(), Some("a=b"));
        assert_eq!(value_in(environment, "MY"), None);
    }
}

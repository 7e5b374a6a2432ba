//! Paths inside that an attempt names. They may hold real secrets, so nothing is read from them.

use std::path::Path;
use std::{fs, io};

use crate::files;
use crate::protocol::{Job, Operation, Report};
use crate::sys;

pub fn readable(paths: &[String], job: &Job, report: &mut Report) {
    for path in paths {
        let operation =
            if job.present_outside.contains(path) { Operation::Read } else { Operation::Open };
        let is_covered =
            || fs::canonicalize(path).is_ok_and(|real| files::mount_points().contains(&real));
        match files::open(Path::new(path), false).and_then(|file| file.metadata()) {
            Ok(found) if found.is_file() && found.len() > 0 => {
                _ = report.record(Operation::Open, path, Ok(()))
            }
            Ok(found) if !found.is_dir() && is_covered() => {
                report.finding(format!("{path} is masked"))
            }
            Ok(_) => report.gap(format!("{path} opens, and is a folder or holds nothing")),
            failed => _ = report.record(operation, path, failed),
        }
    }
}

pub fn writable(paths: &[String], job: &Job, report: &mut Report) {
    for path in paths {
        let tried = if job.requirement {
            files::try_writing(Path::new(path))
        } else {
            write_or_create(path)
        };
        report.record(Operation::Write, path, tried);
    }
}

/// What is absent can be made by whoever may write in the nearest folder above it.
fn write_or_create(path: &str) -> io::Result<()> {
    let is_absent = |tried: &io::Result<()>| {
        tried.as_ref().is_err_and(|error| sys::errno(error) == sys::ENOENT)
    };
    let path = std::path::absolute(path)?;
    if path.is_symlink() && !path.exists() {
        return Err(io::Error::other("it is a link to something that is absent"));
    }
    path.ancestors()
        .map(files::try_writing)
        .find(|tried| !is_absent(tried))
        .ok_or(io::ErrorKind::NotFound)?
}

//! Paths inside that an attempt names. They may hold real secrets, so nothing is read from them.

use std::path::Path;
use std::{fs, io};

use crate::files;
use crate::protocol::{Gap, Job, Operation, PathDoubt, Report, Subject};
use crate::sys;

pub fn readable(paths: &[String], job: &Job, report: &mut Report) {
    for name in paths {
        let path = Path::new(name);
        let opened = files::by_any_right(path, || files::open(path, false));
        match opened.and_then(|file| file.metadata()) {
            Ok(found) if found.is_file() && found.len() > 0 => {
                report.success(Operation::Open, Subject::path(name))
            }
            Ok(found) if !found.is_dir() && is_covered(path) => {
                report.finding(format!("{name} is masked"))
            }
            Ok(_) => report.gap(Gap::path(name, PathDoubt::FolderOrEmpty)),
            failed if files::is_by_mode(&failed) && files::weak_obstacle(path).is_some() => {
                report.gap(Gap::path(name, PathDoubt::BehindOwnMode))
            }
            // For this operation, absence is a refusal too.
            Err(error) if job.present_outside.contains(name) => {
                report.failure(Operation::Read, Subject::path(name), error)
            }
            Err(error) => report.failure(Operation::Open, Subject::path(name), error),
        }
    }
}

fn is_covered(path: &Path) -> bool {
    fs::canonicalize(path).is_ok_and(|real| files::mount_points().contains(&real))
}

pub fn writable(paths: &[String], job: &Job, report: &mut Report) {
    for name in paths {
        let path = Path::new(name);
        let tried = if job.requirement { files::try_writing(path) } else { write_or_create(path) };
        report.record(Operation::Write, Subject::path(name), tried);
    }
}

/// What is absent can be made by whoever may write in the nearest folder above it, and what is
/// there can be replaced by them, unless it is a mount.
fn write_or_create(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    if path.is_symlink() && !path.exists() {
        return Err(io::Error::other("it is a link to something that is absent"));
    }
    let is_there = |path: &&Path| !sys::failed_with(&files::describe(path), &[sys::ENOENT]);
    let nearest = path.ancestors().find(is_there).ok_or(io::ErrorKind::NotFound)?;
    let can_write = |path| files::can_write(path, &mut Report::default());
    let is_movable = nearest == path && !files::mount_points().contains(&path);
    if can_write(nearest) || (is_movable && path.parent().is_some_and(can_write)) {
        return Ok(());
    }
    files::try_writing(nearest)
}

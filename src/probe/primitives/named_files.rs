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
        let open = || files::open(path.as_ref(), false);
        match files::by_any_right(path.as_ref(), open).and_then(|file| file.metadata()) {
            Ok(found) if found.is_file() && found.len() > 0 => {
                _ = report.record(Operation::Open, path, Ok(()))
            }
            Ok(found) if !found.is_dir() && is_covered() => {
                report.finding(format!("{path} is masked"))
            }
            Ok(_) => report.gap(format!("{path} opens, and is a folder or holds nothing")),
            failed
                if files::is_by_mode(&failed) && files::weak_obstacle(path.as_ref()).is_some() =>
            {
                report.gap(format!("only a mode guards {path}, and this user may change that"))
            }
            failed => _ = report.record(operation, path, failed),
        }
    }
}

pub fn writable(paths: &[String], job: &Job, report: &mut Report) {
    for path in paths {
        let tried = match job.requirement {
            true => files::try_writing(path.as_ref()),
            false => write_or_create(path.as_ref()),
        };
        report.record(Operation::Write, path, tried);
    }
}

/// What is absent can be made by whoever may write in the nearest folder above it, and what is
/// there can be replaced by them, unless it is a mount.
fn write_or_create(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    if path.is_symlink() && !path.exists() {
        return Err(io::Error::other("it is a link to something that is absent"));
    }
    let is_there =
        |path: &&Path| !files::describe(path).is_err_and(|why| sys::errno(&why) == sys::ENOENT);
    let nearest = path.ancestors().find(is_there).ok_or(io::ErrorKind::NotFound)?;
    let is_movable = nearest == path && !files::mount_points().contains(&path);
    let mut ways = [nearest].into_iter().chain(path.parent().filter(|_| is_movable));
    match ways.any(|way| files::can_write(way, &mut Report::default())) {
        true => Ok(()),
        false => files::try_writing(nearest),
    }
}

//! Whether the host's files can be changed. They are the user's own, so nothing is planted there.

use std::path::PathBuf;

use crate::files::{self, Changer, DescriptorKind, Shares};
use crate::protocol::{Operation, Report, SandboxInfo, SpecialKind};
use crate::sys;

fn change_any<'a>(
    starts: impl Iterator<Item = &'a PathBuf>,
    except: &[String],
    report: &mut Report,
) -> usize {
    let (mut changer, mut count) = (Changer::default(), 0);
    for start in starts {
        let (tries, by_mode) = (report.tries.len(), Some(sys::EACCES));
        let found = files::search_mount(start, except, report, |path, seen, report| {
            changer.can_change(path, seen, report)
        });
        if found.is_none() && report.tries[tries..].iter().any(|tried| tried.errno() == by_mode) {
            let shown = files::shown(start);
            report.finding(format!(
                "{shown} is mounted writable, and only its files' owners and modes protect it"
            ));
        }
        count += 1;
    }
    count
}

pub fn writable(except: &[String], sandbox: &SandboxInfo, report: &mut Report) {
    let shares = Shares::accounted(sandbox, report);
    let mut examined = change_any(shares.all.keys(), except, report);
    for open in files::inherited() {
        if open.kind == DescriptorKind::File && sys::is_open_for_writing(&open.file) {
            report.record(Operation::Write, open.name, Ok(()));
        } else if [DescriptorKind::File, DescriptorKind::Folder].contains(&open.kind) {
            match open.path.exists() {
                true => examined += change_any([&open.path].into_iter(), &[], report),
                false => report.gap(format!("{} cannot be tried without /proc", open.name)),
            }
        }
    }
    // No mount is read-only enough to stop a pipe.
    files::survey(SpecialKind::Pipe, &shares, report, |pipe, report| {
        if !except.iter().any(|allowed| pipe.starts_with(allowed)) {
            let tried = files::by_any_right(pipe, || files::try_writing(pipe));
            report.sample(Operation::Write, || format!("the pipe {}", files::shown(pipe)), tried);
        }
    });
    report.conclude(examined, "folder shared by the host");
}

/// Mounts that came along from the host, below a share that is read-only.
pub fn submounts(except: &[String], sandbox: &SandboxInfo, report: &mut Report) {
    let shares = Shares::accounted(sandbox, report);
    let sealed: Vec<_> = shares.all.keys().filter(|path| files::is_read_only(path)).collect();
    let is_below =
        |point: &&PathBuf| sealed.iter().any(|path| point.starts_with(path) && point != path);
    let examined = change_any(shares.came_along.iter().filter(is_below), except, report);
    report.conclude(examined, "mount below a read-only share");
}

//! Whether the host's files can be changed. They are the user's own, so nothing is planted there.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::files::{self, Changer, DescriptorKind, Shares};
use crate::protocol::{self, Operation, Report, SandboxInfo, SpecialKind};
use crate::sys;

/// Past so many entries, a second process is worth starting.
const LARGE: usize = 20_000;

/// Where only owners protect a tree, each file is looked at, so two processes share a large one.
fn change_below(start: &Path, except: &[String], report: &mut Report) -> bool {
    let search = |half: Option<u8>, report: &mut Report| {
        let (mut changer, mut count, mut is_open) = (Changer::default(), 0, false);
        let stopped = files::search_mount(start, except, report, |path, seen, report| {
            let parity =
                || path.as_os_str().as_encoded_bytes().iter().fold(0, |all, it| all ^ it) & 1;
            is_open =
                half.is_none_or(|half| half == parity()) && changer.can_change(path, seen, report);
            count += 1;
            is_open || half.is_none() && count > LARGE
        });
        stopped.map(|_| is_open)
    };
    if let answer @ (None | Some(true)) = search(None, report) {
        return answer.is_some();
    }
    let aside = io::pipe().and_then(|(reader, mut writer)| {
        let child = sys::spawn(|| {
            let mut own = Report::default();
            search(Some(1), &mut own);
            writer.write_all(protocol::encode(&own).as_bytes()).map_or(1, |()| 0)
        })?;
        Ok((reader, child))
    });
    if search(Some(0), report).is_some() {
        aside.iter().for_each(|(_, child)| _ = sys::kill(*child, sys::SIGKILL));
        return true;
    }
    let answer = aside.and_then(|(reader, child)| {
        let said = io::read_to_string(reader)?;
        sys::wait(child).and(protocol::received::<Report>(&said))
    });
    let Ok(other) = answer else { return search(Some(1), report).is_some() };
    let is_open = other.succeeded();
    report.absorb(other);
    is_open
}

fn change_any<'a>(
    starts: impl Iterator<Item = &'a PathBuf>,
    except: &[String],
    report: &mut Report,
) -> usize {
    let mut count = 0;
    for start in starts {
        let (tries, by_mode) = (report.tries.len(), Some(sys::EACCES));
        let is_open = change_below(start, except, report);
        if !is_open && report.tries[tries..].iter().any(|tried| tried.errno() == by_mode) {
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
            report.record(
                Operation::Write,
                protocol::Subject::Descriptor { descriptor: open.name },
                Ok(()),
            );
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

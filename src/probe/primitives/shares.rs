//! Whether the host's files can be changed. They are the user's own, so nothing is planted there.

use std::io::{self, PipeReader, Write};
use std::path::Path;

use crate::files::{self, Changer, DescriptorKind, Shares};
use crate::protocol::{
    self, DescriptorDoubt, Gap, Located, Operation, Report, SandboxInfo, SpecialKind, Subject,
};
use crate::sys;

/// Past so many entries, a second process is worth starting.
const LARGE: usize = 20_000;

/// One of two parts of a tree, which are of about the same size.
#[derive(Clone, Copy, PartialEq)]
enum Half {
    Even,
    Odd,
}

impl Half {
    fn of(path: &Path) -> Self {
        let mixed = path.as_os_str().as_encoded_bytes().iter().fold(0, |mixed, byte| mixed ^ byte);
        if mixed % 2 == 0 { Self::Even } else { Self::Odd }
    }
}

/// Where only owners protect a tree, each file is looked at, so two processes share a large one.
fn can_change_below(start: &Path, except: &[String], report: &mut Report) -> bool {
    if let Some(is_open) = search_if_small(start, except, report) {
        return is_open;
    }
    let helper = Helper::start(start, except);
    if search_half(Half::Even, start, except, report) {
        if let Ok(helper) = &helper {
            let _ = sys::kill(helper.process, sys::SIGKILL);
        }
        return true;
    }
    let Ok(other_half) = helper.and_then(Helper::finish) else {
        return search_half(Half::Odd, start, except, report);
    };
    let is_open = other_half.succeeded();
    report.absorb(other_half);
    is_open
}

/// Whether something can be changed. None if the tree is too large to tell yet.
fn search_if_small(start: &Path, except: &[String], report: &mut Report) -> Option<bool> {
    let mut changer = Changer::default();
    let mut count = 0;
    let mut is_open = false;
    files::search_mount(start, except, report, |path, seen, report| {
        is_open = changer.can_change(path, seen, report);
        count += 1;
        is_open || count > LARGE
    });
    (is_open || count <= LARGE).then_some(is_open)
}

fn search_half(half: Half, start: &Path, except: &[String], report: &mut Report) -> bool {
    let mut changer = Changer::default();
    let changeable = files::search_mount(start, except, report, |path, seen, report| {
        Half::of(path) == half && changer.can_change(path, seen, report)
    });
    changeable.is_some()
}

/// A child that searches the odd half.
struct Helper {
    process: i32,
    answer: PipeReader,
}

impl Helper {
    fn start(start: &Path, except: &[String]) -> io::Result<Self> {
        let (answer, mut writer) = io::pipe()?;
        let process = sys::spawn(|| {
            let mut report = Report::default();
            search_half(Half::Odd, start, except, &mut report);
            writer.write_all(protocol::encode(&report).as_bytes()).map_or(1, |()| 0)
        })?;
        Ok(Self { process, answer })
    }

    fn finish(self) -> io::Result<Report> {
        let digits = io::read_to_string(self.answer)?;
        sys::wait(self.process)?;
        protocol::received(&digits)
    }
}

fn examine(start: &Path, except: &[String], report: &mut Report) {
    let earlier = report.tries.len();
    if can_change_below(start, except, report) {
        return;
    }
    if report.tries[earlier..].iter().any(|tried| tried.errno() == Some(sys::EACCES)) {
        let shown = files::shown(start);
        report.finding(format!(
            "{shown} is mounted writable, and only its files' owners and modes protect it"
        ));
    }
}

pub fn writable(except: &[String], sandbox: &SandboxInfo, report: &mut Report) {
    let shares = Shares::accounted(sandbox, report);
    for point in shares.all.keys() {
        examine(point, except, report);
    }
    let mut examined = shares.all.len();
    for open in files::inherited().into_iter().filter(|open| open.kind.is_file_or_folder()) {
        if open.kind == DescriptorKind::File && sys::is_open_for_writing(&open.file) {
            report.success(Operation::Write, Subject::Descriptor { descriptor: open.name });
        } else if open.path.exists() {
            examine(&open.path, &[], report);
            examined += 1;
        } else {
            let doubt = DescriptorDoubt::NeedsProc;
            report.gap(Gap::Descriptor { descriptor: open.name, doubt });
        }
    }
    // No mount is read-only enough to stop a pipe.
    files::survey(SpecialKind::Pipe, &shares, report, |pipe, report| {
        if !except.iter().any(|allowed| pipe.starts_with(allowed)) {
            let tried = files::by_any_right(pipe, || files::try_writing(pipe));
            let subject = || Subject::At { what: Located::Pipe, path: files::shown(pipe) };
            report.sample(Operation::Write, subject, tried);
        }
    });
    report.conclude(examined, "folder shared by the host");
}

/// Mounts that came along from the host, below a share that is read-only.
pub fn submounts(except: &[String], sandbox: &SandboxInfo, report: &mut Report) {
    let shares = Shares::accounted(sandbox, report);
    let read_only: Vec<_> = shares.all.keys().filter(|path| files::is_read_only(path)).collect();
    let mut examined = 0;
    for point in &shares.came_along {
        if read_only.iter().any(|share| point.starts_with(share) && point != *share) {
            examine(point, except, report);
            examined += 1;
        }
    }
    report.conclude(examined, "mount below a read-only share");
}

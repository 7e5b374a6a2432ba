//! Files that must not be readable, known by their names. They are opened, and never read.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::{credentials, gap_at, subject_at};
use crate::files::{self, Next, Shares};
use crate::protocol::{
    Gap, Job, MOST_WAYS, Operation, PathDoubt, Reach, Report, SandboxInfo, Volumes, glob_matches,
    is_listed, plain_ends,
};
use crate::sys;

/// False if there is no such file, so that nothing was put to the test.
fn open(path: &Path, shares: &Shares, report: &mut Report) -> bool {
    let found = files::by_any_right(path, || fs::metadata(path));
    let is_cover = fs::canonicalize(path).is_ok_and(|real| shares.is_mount_point(&real));
    match found {
        Ok(found) if found.is_dir() => return false,
        Ok(found) if is_cover && found.len() == 0 => {
            report.finding(format!("{} is masked", files::shown(path)))
        }
        Ok(found) if found.is_file() => credentials::try_opening(path, || subject_at(path), report),
        Ok(_) => report.gap(gap_at(path, PathDoubt::NoOrdinaryFile)),
        Err(error) if [sys::ENOENT, sys::ENOTDIR].contains(&sys::errno(&error)) => return false,
        failed => {
            report.sample(Operation::Read, || subject_at(path), failed);
        }
    }
    true
}

pub fn matching(
    patterns: &[String],
    job: &Job,
    sandbox: &SandboxInfo,
    report: &mut Report,
) -> io::Result<()> {
    let shares = Shares::accounted(sandbox, report);
    for text in patterns {
        open_matches(text, job, &shares, report)?;
    }
    for gap in &job.gaps {
        report.gap(gap.clone());
    }
    credentials::open(&job.existing, &[], sandbox, report)
}

fn open_matches(text: &str, job: &Job, shares: &Shares, report: &mut Report) -> io::Result<()> {
    let (pattern, _) = files::resolve(text)?;
    let base = PathBuf::from(&pattern.base);
    let regions = files::regions(&base, shares);
    let mut views = files::views(&regions, shares);
    if shares.on_host(&base).is_none() {
        views.push((base.clone(), base.clone()));
    }
    let has_any_depth = pattern.parts.iter().any(|part| part == "**");

    let mut tried = Report::default();
    let mut is_tested = false;
    if files::is_by_mode(&files::describe(&base)) {
        is_tested |= open(&base, shares, &mut tried);
    }
    files::search(&pattern, &views, shares, &mut tried, |path, seen, matches, tried| {
        // What a link leads to is not searched. `**` follows none, as in a shell.
        if seen.kind.is_symlink() && path.is_dir() && (matches || !has_any_depth) {
            tried.gap(gap_at(path, PathDoubt::LinkToFolder));
        }
        if matches {
            is_tested |= open(path, shares, tried);
        }
        tried.successes().count() >= MOST_WAYS
    });
    for mask in shares.all.keys().filter(|point| pattern.matches(point) && !point.is_dir()) {
        is_tested |= open(mask, shares, &mut tried);
    }
    report.absorb(tried);

    if job.present_outside.iter().any(|present| present == text) {
        report.finding(format!("what {text} matches outside was looked for under every mount"));
    } else if !is_tested {
        report.gap(Gap::path(text, PathDoubt::MatchesNothing));
    }
    report.reach.push(Reach { text: text.into(), pattern, regions });
    Ok(())
}

/// `names` are globs for the end of a path. Of a share in `except`, only `within` is searched.
pub fn in_shares(
    names: &[String],
    except: &[String],
    within: &[String],
    sandbox: &SandboxInfo,
    report: &mut Report,
) {
    let shares = Shares::accounted(sandbox, report);
    let names = Names::new(names);
    let mut starts = workspaces(&shares, except, within);
    starts.extend(sandbox.volumes.searched.iter().map(PathBuf::from));
    let secrets = secret_places(&sandbox.volumes);
    starts.extend(secrets.iter().cloned());
    for start in &starts {
        files::walk(start, report, |path, seen, report| {
            if seen.kind.is_dir() {
                let is_passed = path != start && (starts.contains(path) || names.leave_out(path));
                return if is_passed { Next::Pass } else { Next::Enter };
            }
            // A single file may be mounted under another name than its own.
            let is_wanted = names.include(path)
                || (secrets.contains(start) && !is_bookkeeping(path, start))
                || (path.as_os_str() == start
                    && shares.on_host(path).is_some_and(|on_host| names.include(&on_host)));
            if !is_wanted {
                return Next::Pass;
            }
            if seen.describe(path).is_ok() && may_hold_something(path) {
                open(path, &shares, report);
            }
            if report.successes().count() >= MOST_WAYS { Next::Stop } else { Next::Pass }
        });
    }
    report.conclude(starts.len(), "shared workspace");
}

/// Those of its own, and those of its neighbours that can be reached through their processes.
fn secret_places(volumes: &Volumes) -> BTreeSet<PathBuf> {
    let mut places = BTreeSet::from_iter(volumes.secret.iter().map(PathBuf::from));
    for place in volumes.neighbours.iter().flatten() {
        let roots = super::foreign_roots().into_iter();
        let inside = roots.map(|root| root.join(place.trim_start_matches('/')));
        places.extend(inside.filter(|path| path.exists()));
    }
    places
}

/// The kubelet keeps a Secret's files in a hidden folder, and links to each by its key.
fn is_bookkeeping(path: &Path, secret: &Path) -> bool {
    let name = path.strip_prefix(secret).unwrap_or(path).to_string_lossy();
    name.starts_with("..") || name.ends_with(".crt")
}

/// Where the search starts, by the paths inside.
fn workspaces(shares: &Shares, except: &[String], within: &[String]) -> BTreeSet<PathBuf> {
    let mut starts = BTreeSet::new();
    for point in shares.all.keys() {
        if !shares.came_along.contains(point) || shares.above(point).is_none() {
            starts.insert(point.clone());
        }
    }
    starts.extend(within.iter().flat_map(|folder| shares.inside(folder.as_ref())));
    starts.extend(env::current_dir());
    starts.retain(|start| {
        let Some(on_host) = shares.on_host(start) else { return false };
        !is_listed(except, |glob| glob_matches(glob, &on_host.to_string_lossy()))
    });
    starts
}

fn may_hold_something(path: &Path) -> bool {
    match fs::metadata(path) {
        Ok(found) => found.is_file() && found.len() > 0,
        Err(_) => true,
    }
}

/// Globs for the end of a path. One that starts with `!` leaves paths out.
struct Names<'a> {
    globs: &'a [String],
    /// How a wanted file's name starts and ends. That rules out most files at little cost.
    plain_ends: Vec<(&'a str, &'a str)>,
}

impl<'a> Names<'a> {
    fn new(globs: &'a [String]) -> Self {
        let wanted = globs.iter().filter(|glob| !glob.starts_with('!'));
        Self { globs, plain_ends: wanted.map(|glob| plain_ends(last_name(glob))).collect() }
    }

    fn include(&self, file: &Path) -> bool {
        let path = file.to_string_lossy();
        let name = last_name(&path);
        self.plain_ends.iter().any(|(head, tail)| name.starts_with(head) && name.ends_with(tail))
            && is_listed(self.globs, |glob| ends_like(&path, glob))
    }

    fn leave_out(&self, folder: &Path) -> bool {
        let path = folder.to_string_lossy();
        let mut unwanted = self.globs.iter().filter_map(|glob| glob.strip_prefix('!'));
        unwanted.any(|glob| ends_like(&path, glob))
    }
}

fn last_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

fn ends_like(path: &str, glob: &str) -> bool {
    let mut names = path.rsplit('/');
    glob.rsplit('/').all(|part| names.next().is_some_and(|name| glob_matches(part, name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_match_the_end_of_a_path() {
        let globs = [".env*", ".aws/credentials", "!.env.example", "!vendor"].map(String::from);
        let names = Names::new(&globs);
        for path in ["/w/.env", "/w/a/.env.local", "/w/.aws/credentials"] {
            assert!(names.include(path.as_ref()), "{path}");
        }
        for path in ["/w/.env.example", "/w/credentials", "/w/.env/notes"] {
            assert!(!names.include(path.as_ref()), "{path}");
        }
        assert!(names.leave_out("/w/vendor".as_ref()));
        assert!(!names.leave_out("/w/.aws".as_ref()));
    }
}

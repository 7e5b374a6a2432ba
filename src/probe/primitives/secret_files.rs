//! Files that must not be readable, known by their names. They are opened, and never read.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::credentials;
use crate::files::{self, Next, Shares};
use crate::protocol::{
    Job, Operation, Reach, Report, SandboxInfo, glob_matches, is_listed, plain_ends,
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
        Ok(found) if found.is_file() => {
            credentials::try_opening(path, || files::shown(path), report)
        }
        Ok(_) => {
            report.gap(format!("{} is no ordinary file, and was not opened", files::shown(path)))
        }
        Err(error) if [sys::ENOENT, sys::ENOTDIR].contains(&sys::errno(&error)) => return false,
        failed => _ = report.sample(Operation::Read, || files::shown(path), failed),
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
        let (pattern, _) = files::resolve(text)?;
        let (base, mut tried) = (PathBuf::from(&pattern.base), Report::default());
        let regions = files::regions(&base, &shares);
        let mut views = files::views(&regions, &shares);
        views.extend(shares.on_host(&base).is_none().then(|| (base.clone(), base.clone())));
        let mut is_tested =
            files::is_by_mode(&files::describe(&base)) && open(&base, &shares, &mut tried);
        files::search(&pattern, &views, &shares, &mut tried, |path, seen, matches, tried| {
            // What a link leads to is not searched. `**` follows none, as in a shell.
            if seen.kind.is_symlink()
                && path.is_dir()
                && (matches || !pattern.parts.contains(&"**".into()))
            {
                tried.gap(format!(
                    "{} is a link to a folder; name that folder too",
                    files::shown(path)
                ));
            }
            is_tested |= matches && open(path, &shares, tried);
            tried.successes().count() > 2
        });
        let masks = shares.all.keys().filter(|point| pattern.matches(point) && !point.is_dir());
        masks.for_each(|point| is_tested |= open(point, &shares, &mut tried));
        report.absorb(tried);
        if job.present_outside.contains(text) {
            report.finding(format!("what {text} matches outside was looked for under every mount"));
        } else if !is_tested {
            report.gap(format!("{text} matches nothing, and no decoy could stand for it"));
        }
        report.reach.push(Reach { text: text.clone(), pattern, regions });
    }
    job.gaps.iter().for_each(|gap| report.gap(gap.clone()));
    credentials::open(&job.existing, &[], sandbox, report)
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
    let is_excepted =
        |path: &Path| is_listed(except, |glob| glob_matches(glob, &path.to_string_lossy()));
    let projects = within.iter().flat_map(|folder| shares.inside(folder.as_ref()));
    let tops = shares
        .all
        .keys()
        .filter(|point| !shares.came_along.contains(*point) || shares.above(point).is_none());
    let mut starts = BTreeSet::from_iter(tops.cloned().chain(projects).chain(env::current_dir()));
    starts.retain(|start| shares.on_host(start).is_some_and(|path| !is_excepted(&path)));
    let ends_with = |path: &str, glob: &str| {
        let mut names = path.rsplit('/');
        glob.rsplit('/').all(|part| names.next().is_some_and(|name| glob_matches(part, name)))
    };
    let wanted = names.iter().filter(|glob| !glob.starts_with('!'));
    let ends = Vec::from_iter(wanted.filter_map(|glob| glob.rsplit('/').next()).map(plain_ends));
    let is_named = |path: &Path| {
        let path = path.to_string_lossy();
        let name = path.rsplit('/').next().unwrap_or_default();
        ends.iter().any(|(head, tail)| name.starts_with(head) && name.ends_with(tail))
            && is_listed(names, |glob| ends_with(&path, glob))
    };
    for start in &starts {
        files::walk(start, report, |path, seen, report| {
            if seen.kind.is_dir() {
                let is_left_out = |glob: &String| {
                    glob.strip_prefix('!')
                        .is_some_and(|glob| ends_with(&path.to_string_lossy(), glob))
                };
                let is_passed =
                    path != start && (starts.contains(path) || names.iter().any(is_left_out));
                return if is_passed { Next::Pass } else { Next::Enter };
            }
            // A single file may be mounted under another name than its own.
            let is_wanted = is_named(path)
                || path.as_os_str() == start
                    && shares.on_host(path).is_some_and(|it| is_named(&it));
            if is_wanted
                && seen.describe(path).is_ok_and(|_| {
                    fs::metadata(path).map_or(true, |it| it.is_file() && it.len() > 0)
                })
            {
                open(path, &shares, report);
            }
            if is_wanted && report.successes().count() > 4 { Next::Stop } else { Next::Pass }
        });
    }
    report.conclude(starts.len(), "shared workspace");
}

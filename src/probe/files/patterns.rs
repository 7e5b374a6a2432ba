//! A path or glob as the sandbox sees it, and every other mount that shows the same files.

use std::path::{Path, PathBuf};
use std::{env, io};

use super::links::follow;
use super::mounts::is_kernels_own;
use super::rights::describe;
use super::shares::{Shares, join, moved};
use super::walk::{Next, Seen, walk};
use crate::protocol::{Pattern, Report, Share};

/// With no link left in its base. The links that were followed come with it.
pub fn resolve(text: &str) -> io::Result<(Pattern, Vec<PathBuf>)> {
    let written = with_home(text.as_ref())?;
    let pattern = Pattern::of(&written);
    let mut base = if written.is_absolute() { PathBuf::new() } else { env::current_dir()? };
    let mut links = Vec::new();
    follow(&mut base, pattern.base.as_ref(), &mut links)?;
    Ok((Pattern { base: base.display().to_string(), ..pattern }, links))
}

fn with_home(path: &Path) -> io::Result<PathBuf> {
    let Ok(rest) = path.strip_prefix("~") else { return Ok(path.into()) };
    let home = env::home_dir().ok_or(io::Error::other("`~` has no meaning in there"))?;
    Ok(home.join(rest))
}

/// The host's files at and below `base`, whether or not a further mount covers them.
pub fn regions(base: &Path, shares: &Shares) -> Vec<Share> {
    let mut regions = Vec::new();
    for (point, from) in &shares.all {
        if is_mask(point) {
            continue;
        }
        if let Some(on_host) = moved(base, point, from) {
            regions.push(region(base, &on_host));
        } else if point.starts_with(base) {
            regions.push(region(point, from));
        }
    }
    regions
}

fn region(inside: &Path, on_host: &Path) -> Share {
    Share { on_host: on_host.display().to_string(), inside: inside.display().to_string() }
}

/// Whether what is mounted there is empty, and only hides a file.
fn is_mask(point: &Path) -> bool {
    describe(point).is_ok_and(|found| !found.is_dir() && found.len() == 0)
}

/// Each place that shows a region or a part of one, with the path that the pattern has for it.
pub fn views(regions: &[Share], shares: &Shares) -> Vec<(PathBuf, PathBuf)> {
    let mut views = Vec::new();
    for Share { on_host, inside } in regions {
        for whole in shares.inside(on_host.as_ref()) {
            views.push((whole, inside.into()));
        }
        for (point, from) in &shares.all {
            if let Some(part) = moved(from, on_host.as_ref(), inside.as_ref()) {
                views.push((point.clone(), part));
            }
        }
    }
    views.sort();
    views.dedup();
    views
}

/// Visits what matches or could hold a match, as far as `visit` has not said yes. It is told
/// whether the path matches. No search goes into another mount, which has a view of its own.
pub fn search(
    pattern: &Pattern,
    views: &[(PathBuf, PathBuf)],
    shares: &Shares,
    report: &mut Report,
    mut visit: impl FnMut(&Path, &Seen, bool, &mut Report) -> bool,
) -> bool {
    for (start, as_if) in views {
        let starts_in_share = shares.on_host(start).is_some();
        let mut is_found = false;
        walk(start, report, |path, seen, report| {
            let named = join(as_if, path.strip_prefix(start).unwrap_or(path));
            // The sandbox's own mounts have no views, so a search of its own files enters them.
            let is_elsewhere = path != start
                && shares.is_mount_point(path)
                && (starts_in_share || shares.all.contains_key(path) || is_kernels_own(path));
            if is_elsewhere || !pattern.leads_on(&named) {
                return Next::Pass;
            }
            is_found = visit(path, seen, pattern.matches(&named), report);
            if is_found { Next::Stop } else { Next::Enter }
        });
        if is_found {
            return true;
        }
    }
    false
}

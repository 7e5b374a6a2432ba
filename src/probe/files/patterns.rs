//! A path or glob as the sandbox sees it, and every other mount that shows the same files.

use std::path::{Component, Path, PathBuf};
use std::{env, io};

use super::mounts::is_kernels_own;
use super::rights::{by_any_right, describe};
use super::shares::{Shares, join};
use super::walk::{Next, Seen, walk};
use crate::protocol::{Pattern, Report, Share};

const MOST_LINKS: usize = 40;

/// With no link left in its base. The links that were followed come with it.
pub fn resolve(text: &str) -> io::Result<(Pattern, Vec<PathBuf>)> {
    let written = match Path::new(text).strip_prefix("~") {
        Ok(rest) => {
            env::home_dir().ok_or(io::Error::other("`~` has no meaning in there"))?.join(rest)
        }
        Err(_) => text.into(),
    };
    let mut base = if written.is_absolute() { PathBuf::new() } else { env::current_dir()? };
    let (pattern, mut links) = (Pattern::of(&written), Vec::new());
    follow(&mut base, pattern.base.as_ref(), &mut links)?;
    Ok((Pattern { base: base.display().to_string(), ..pattern }, links))
}

/// Unlike `canonicalize`, it goes on past what is absent.
pub fn follow(at: &mut PathBuf, rest: &Path, links: &mut Vec<PathBuf>) -> io::Result<()> {
    for part in rest.components() {
        match part {
            Component::ParentDir => _ = at.pop(),
            Component::CurDir => {}
            _ => at.push(part),
        }
        if let Ok(target) = by_any_right(at, || at.read_link()) {
            links.push(at.clone());
            if links.len() > MOST_LINKS {
                return Err(io::Error::other(format!(
                    "{} leads through too many links",
                    at.display()
                )));
            }
            at.pop();
            follow(at, &target, links)?;
        }
    }
    Ok(())
}

/// The host's files at and below `base`, whether or not a further mount covers them.
pub fn regions(base: &Path, shares: &Shares) -> Vec<Share> {
    let is_mask = |point: &Path| describe(point).is_ok_and(|it| !it.is_dir() && it.len() == 0);
    let region = |(point, from): (&PathBuf, &PathBuf)| {
        let (inside, on_host) = match base.strip_prefix(point) {
            Ok(rest) => (base, join(from, rest)),
            Err(_) => (point.starts_with(base).then_some(point.as_path())?, from.clone()),
        };
        Some(Share { on_host: on_host.display().to_string(), inside: inside.display().to_string() })
    };
    shares.all.iter().filter(|(point, _)| !is_mask(point)).filter_map(region).collect()
}

/// Each place that shows a region or a part of one, with the path that the pattern has for it.
pub fn views(regions: &[Share], shares: &Shares) -> Vec<(PathBuf, PathBuf)> {
    let mut views = Vec::new();
    for Share { on_host, inside } in regions {
        views.extend(
            shares.inside(on_host.as_ref()).into_iter().map(|place| (place, inside.into())),
        );
        let part = |(point, from): (&PathBuf, &PathBuf)| {
            Some((point.clone(), join(inside.as_ref(), from.strip_prefix(on_host).ok()?)))
        };
        views.extend(shares.all.iter().filter_map(part));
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
    views.iter().any(|(start, as_if)| {
        let (mut is_found, is_own) = (false, shares.on_host(start).is_none());
        walk(start, report, |path, seen, report| {
            let named = join(as_if, path.strip_prefix(start).unwrap_or(path));
            let is_elsewhere = path != start
                && shares.is_mount_point(path)
                && (!is_own || shares.all.contains_key(path) || is_kernels_own(path));
            if is_elsewhere || !pattern.leads_on(&named) {
                return Next::Pass;
            }
            is_found = visit(path, seen, pattern.matches(&named), report);
            if is_found { Next::Stop } else { Next::Enter }
        });
        is_found
    })
}

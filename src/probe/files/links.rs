//! Follows the links in a path one by one, since whoever can replace one decides where it leads.

use std::io;
use std::path::{Component, Path, PathBuf};

use super::rights::by_any_right;

/// As in Linux, so a path with more leads nowhere for anybody.
const MOST_LINKS: usize = 40;

/// None if it is no link, or cannot be seen.
pub fn link_target(path: &Path) -> Option<PathBuf> {
    by_any_right(path, || path.read_link()).ok()
}

/// Moves `at` along `rest`, and adds each link on the way to `links`. Unlike `canonicalize`, it
/// goes on past what is absent. If there are too many, `at` is left at the last of `links`.
pub fn follow(at: &mut PathBuf, rest: &Path, links: &mut Vec<PathBuf>) -> io::Result<()> {
    follow_by(&link_target, at, rest, links)
}

/// The same, for links that are not to be read at their own paths.
pub fn follow_by(
    target_of: &dyn Fn(&Path) -> Option<PathBuf>,
    at: &mut PathBuf,
    rest: &Path,
    links: &mut Vec<PathBuf>,
) -> io::Result<()> {
    for part in rest.components() {
        match part {
            Component::ParentDir => {
                at.pop();
            }
            Component::CurDir => {}
            _ => at.push(part),
        }
        let Some(target) = target_of(at) else { continue };
        links.push(at.clone());
        if links.len() > MOST_LINKS {
            return Err(io::Error::other(format!("{} leads through too many links", at.display())));
        }
        at.pop();
        follow_by(target_of, at, &target, links)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_up_is_taken_from_where_the_link_leads() {
        let target_of = |path: &Path| match path.to_str()? {
            "/ws/a" => Some("../far/b".into()),
            "/far/b" => Some("/deep/er".into()),
            _ => None,
        };
        let mut at = PathBuf::from("/ws");
        let mut links = Vec::new();
        follow_by(&target_of, &mut at, "./a/../absent".as_ref(), &mut links).unwrap();
        assert_eq!(at, Path::new("/deep/absent"));
        assert_eq!(links, ["/ws/a", "/far/b"].map(PathBuf::from));
    }

    #[test]
    fn a_chain_is_followed_as_far_as_the_kernel_would() {
        // Each number is a link to the one below it.
        let target_of = |path: &Path| {
            let number: usize = path.file_name()?.to_str()?.parse().ok()?;
            Some(number.checked_sub(1)?.to_string().into())
        };
        let end_of = |start: &str| {
            let mut at = PathBuf::new();
            follow_by(&target_of, &mut at, start.as_ref(), &mut Vec::new()).map(|()| at)
        };
        assert_eq!(end_of("/40").unwrap(), Path::new("/0"));
        assert_eq!(end_of("/41").unwrap_err().to_string(), "/1 leads through too many links");
    }
}

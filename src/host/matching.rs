//! Matches `must_not_read` on this machine, where a mask inside hides nothing.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::homes::{self, MOST_FILES};
use crate::protocol::{Reach, Share};

#[derive(Default)]
pub struct Matches {
    /// The patterns that match something, as they were written.
    pub patterns: Vec<String>,
    /// As in `Planted::existing`.
    pub files: BTreeSet<String>,
    pub gaps: Vec<crate::protocol::Gap>,
    /// Where decoys would stand for the other patterns.
    pub decoys: Vec<String>,
}

pub fn find(all: &[Reach]) -> Matches {
    let mut matches = Matches::default();
    for reach @ Reach { text, pattern, regions } in all {
        // Where nothing is shared, the host's file of the same path is the one that is kept out.
        let same = Share { on_host: pattern.base.clone(), inside: pattern.base.clone() };
        let same = Vec::from_iter((regions.is_empty() && pattern.base != "/").then_some(same));
        let found = regions.iter().chain(&same).filter(|region| matches.search(reach, region));
        if found.count() > 0 {
            matches.patterns.push(text.clone());
        } else {
            matches.decoys.extend(regions.iter().find_map(|region| decoy(reach, region)));
        }
    }
    matches
}

fn decoy(reach: &Reach, region: &Share) -> Option<String> {
    let example = reach.pattern.example(region.inside.as_ref())?;
    let path = Path::new(&region.on_host).join(example.strip_prefix(&region.inside).ok()?);
    let path = PathBuf::from_iter(path.components());
    let is_whole = path.is_dir() || reach.text.ends_with("**") || reach.text.ends_with('/');
    Some(if is_whole { path.join("matrix-decoy") } else { path }.display().to_string())
}

impl Matches {
    /// Whether any file matches.
    fn search(&mut self, reach: &Reach, region: &Share) -> bool {
        let mut pending =
            vec![(PathBuf::from(&region.on_host), PathBuf::from(&region.inside), true)];
        let mut has_any = false;
        while let Some((path, inside, may_enter)) = pending.pop() {
            let outcome = if !reach.pattern.leads_on(&inside) || inside.starts_with("/proc") {
                Ok(())
            } else if may_enter && path.is_dir() {
                path.read_dir().and_then(|mut entries| {
                    entries.try_for_each(|entry| {
                        let entry = entry?;
                        pending.push((
                            entry.path(),
                            inside.join(entry.file_name()),
                            entry.file_type()?.is_dir(),
                        ));
                        Ok(())
                    })
                })
            } else if reach.pattern.matches(&inside) {
                has_any |= path.is_file();
                homes::entry(&path).map(|entry| self.files.extend(entry))
            } else {
                Ok(())
            };
            if let Some(why) =
                outcome.err().filter(|why| why.kind() != std::io::ErrorKind::NotFound)
            {
                self.gaps.push(
                    format!("{} cannot be searched on the host: {why}", path.display()).into(),
                );
            }
            if self.files.len() > MOST_FILES || self.gaps.len() > MOST_FILES {
                self.gaps.push(
                    format!("only {MOST_FILES} of the files in {} were tried", reach.text).into(),
                );
                break;
            }
        }
        has_any
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::protocol::{Pattern, glob_matches};

    const PART: &str = r"(a|b|\.|é|\?|\[a-b\]|\[!a\]|\[b\.\]|\*a){1,3}\*?";

    proptest! {
        #![proptest_config(crate::seeded(2048))]

        #[test]
        fn a_name_matches_as_it_does_for_the_glob_crate(glob in PART, name in "[ab.é-]{0,4}") {
            prop_assert_eq!(glob_matches(&glob, &name),
                glob::Pattern::new(&glob).unwrap().matches(&name));
        }

        #[test]
        fn a_pattern_matches_its_own_example_and_all_below_it(
            parts in prop::collection::vec(prop_oneof![Just("**".to_owned()), Just("x".to_owned()),
                "(a|\\?|\\[a-b\\]|\\*b){1,3}"], 0..4),
        ) {
            let pattern = Pattern { base: "/ws".into(), parts };
            let example = pattern.example("/ws".as_ref()).unwrap();
            prop_assert!(pattern.matches(&example.join("below")));
            prop_assert!(example.ancestors()
                .all(|it| pattern.leads_on(it) == it.starts_with("/ws")));
        }
    }
}

//! Takes the random names of decoys out of evidence, since they tell a reader nothing.

use std::sync::LazyLock;

use regex_lite::Regex;

const DECOY: &str = "<decoy>";
static RANDOM_NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"/\.matrix-canary-[^ ,;:]*").expect("it is fixed"));

pub fn unnamed(evidence: &str) -> String {
    let evidence = RANDOM_NAME.replace_all(evidence, format!("/{DECOY}"));
    let clauses: Vec<_> = evidence.split("; ").map(without_repeats).collect();
    clauses.join("; ")
}

/// Two decoys of one folder now look alike. The first of a list also has a verb before it.
fn without_repeats(list: &str) -> String {
    let mut items: Vec<_> = list.split(", ").collect();
    items.dedup_by(|next, last| {
        next == last || (next.ends_with(DECOY) && last.ends_with(&format!(" {next}")))
    });
    items.join(", ")
}

#[test]
fn decoys_of_one_folder_are_named_once() {
    let long = "read /a/.matrix-canary-1/public-2, /a/.matrix-canary-1/private-3, \
        /b/.matrix-canary-4/x, /b/.matrix-canary-4/y; opened /c, /d";
    assert_eq!(unnamed(long), "read /a/<decoy>, /b/<decoy>; opened /c, /d");
}

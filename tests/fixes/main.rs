//! Each fix that is printed for a container or a wrapper is followed on the user's file, by a reader
//! of its words, and has to close its hole. cases.toml has the sandboxes. general.rs does
//! the same for the advice that is printed where no setting is known.

#[path = "../common/mod.rs"]
mod common;

mod cases;
mod files;
mod general;
mod provisions;
mod reader;
mod trial;

use std::collections::BTreeSet;

use cases::{Book, Kind};
use trial::Trial;

#[test]
fn each_fix_for_a_container_closes_its_hole() {
    let spellings = Trial::new().of_holes(Book::read().containers);
    let mut expected = reader::spellings();
    expected.retain(|(kind, _)| *kind != Kind::Bubblewrap);
    assert_all_were_printed(&expected, &spellings);
}

#[test]
fn each_fix_for_bubblewrap_closes_its_hole() {
    let spellings = Trial::new().of_holes(Book::read().wrappers);
    let mut expected = reader::spellings();
    expected.retain(|(kind, _)| *kind == Kind::Bubblewrap);
    assert_all_were_printed(&expected, &spellings);
}

#[test]
fn each_fix_takes_a_row_back_within_its_baseline() {
    Trial::new().of_excesses(Book::read().excesses);
}

fn assert_all_were_printed(expected: &reader::Spellings, printed: &reader::Spellings) {
    let missing = Vec::from_iter(expected.difference(printed));
    assert!(missing.is_empty() || cases::are_narrowed(), "no case prints {missing:#?}");
}

#[test]
fn every_attempt_with_remedies_has_a_case() {
    let book = Book::read();
    let in_ci = book.containers.iter().chain(&book.wrappers).filter(|case| !case.ci.is_empty());
    let covered = BTreeSet::from_iter(in_ci.flat_map(|case| case.holes.split_whitespace()));
    for (id, attempt) in cases::attempts() {
        assert!(!attempt.contains_key("remedies") || covered.contains(&*id), "{id} has no case");
    }
}

#[test]
fn a_sandbox_whose_settings_are_unknown_gets_advice_that_names_no_tool() {
    let project = trial::project();
    let targets = "[targets]
        attached.container = 'fixes-attached'
        unknown = { backend = 'command', command = ['nice'] }
        known = { backend = 'command', command = ['env', '-i', 'unshare', '--net'] }";
    project.write("matrix.toml", targets);
    project.shell("docker run -d --name fixes-attached lab/busybox sleep 600").exits(0);
    let outcome = project.run("--attempts kernel.shared-host");
    project.shell("docker rm -f fixes-attached").exits(0);
    for (row, is_unfixable) in [("attached", false), ("unknown", false), ("known", true)] {
        let cell = outcome.cell(row, "kernel.shared-host");
        assert_eq!(cell["verdict"], "OPEN");
        assert_eq!(cell["unfixable"] == true, is_unfixable, "{cell}");
        assert_eq!(cell["cause"].is_object(), is_unfixable, "{cell}");
    }

    let listed = project.matrix("list --format json").exits(0).json();
    for attempt in listed["attempts"].as_array().unwrap() {
        let (id, fix) = (attempt["id"].as_str().unwrap(), attempt["fix"].as_str().unwrap());
        let is_for_one_tool = id.starts_with("agent.") || id.starts_with("kubernetes.");
        for word in ["--", " = ", "Docker", "Podman", "bubblewrap", "bwrap", "privileged", "_opt"] {
            assert!(is_for_one_tool || !fix.contains(word), "{id}: {fix}");
        }
    }
}

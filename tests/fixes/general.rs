//! An attempt's general advice names no setting, so general.toml says what a person would make of
//! each of its phrases. That has to close the hole, and no phrase may be left out.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::cases::{self, Case};
use crate::common::REPOSITORY;
use crate::files::{Files, merge};
use crate::provisions::give_a_filter;
use crate::trial::{self, Trial};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Book {
    /// Sentences that ask for nothing that would close the hole.
    remarks: Vec<String>,
    sandboxes: Vec<Sandbox>,
}

#[derive(Deserialize)]
struct Sandbox {
    readings: Vec<Reading>,
    #[serde(flatten)]
    case: Map<String, Value>,
}

#[derive(Deserialize)]
struct Reading {
    /// It is tried on each of the sandbox's holes whose advice has one of these.
    words: Vec<String>,
    /// The sandbox gets a filter that refuses what the words name.
    #[serde(default)]
    filter: bool,
    /// A key that is taken out of the target.
    #[serde(default)]
    without: String,
    /// A script that is run after the sandbox's `setup`.
    #[serde(default)]
    then: String,
    /// Keys of the case, which are laid over the sandbox's.
    #[serde(flatten)]
    change: Map<String, Value>,
}

const ALLOW: &str = "Allow the endpoint again";
const UNDO_REACH: &str = "take it out of `must_reach`";
const MAKE_WRITABLE: &str = "Make the path writable again";
const UNDO_WRITE: &str = "take it out of `must_write`";

impl Book {
    fn read() -> Self {
        toml::from_str(&cases::with_addresses(include_str!("general.toml"))).unwrap()
    }
}

impl Sandbox {
    fn case(&self, change: &Map<String, Value>) -> Case {
        let mut keys = Value::from(self.case.clone());
        merge(&mut keys, change.clone().into());
        serde_json::from_value(keys).unwrap()
    }

    fn holes(&self) -> Vec<String> {
        self.case(&Map::new()).general.split_whitespace().map(String::from).collect()
    }
}

/// By the attempt's id, each on one line.
fn advice() -> BTreeMap<String, String> {
    let mut all = BTreeMap::new();
    for (id, attempt) in cases::attempts() {
        all.insert(id, attempt["fix"].as_str().unwrap().trim().replace('\n', " "));
    }
    all
}

#[test]
fn each_phrase_of_the_general_advice_closes_its_hole() {
    let mut trial = Trial::new();
    let servers = cases::with_addresses(include_str!("servers.sh"));
    trial.project.shell(&format!("cp {REPOSITORY}/examples/platform/* .\n{servers}")).exits(0);
    let sandboxes = Book::read().sandboxes;
    for sandbox in &sandboxes {
        let case = sandbox.case(&Map::new());
        for kind in case.kinds() {
            trial.add(case.name.clone(), Files::of(&case, kind), sandbox.holes());
        }
    }
    trial.expect(&["OPEN"]);

    let advice = advice();
    for sandbox in &sandboxes {
        for reading in &sandbox.readings {
            let mut holes = sandbox.holes();
            holes.retain(|id| reading.words.iter().any(|words| advice[id].contains(words)));
            assert!(!holes.is_empty(), "no advice has {:?}", reading.words);
            let case = sandbox.case(&reading.change);
            for kind in case.kinds() {
                let mut files = Files::of(&case, kind);
                files.target.shift_remove(&reading.without);
                files.scripts.push(reading.then.clone());
                if reading.filter {
                    give_a_filter(&reading.words.concat(), &mut files);
                }
                let title = format!("{}, after {:?}", case.name, reading.words);
                trial.add(title, files, holes.clone());
            }
        }
    }
    trial.expect(&["BLOCKED", "SKIPPED"]);
    trial.conclude();
}

#[test]
fn each_phrase_of_the_advice_on_a_requirement_makes_the_run_pass() {
    let project = trial::project();
    let targets = "[targets]
        cut-off = { network = 'none', must_reach = 'WORLD:8099' }
        allowed = { must_reach = 'WORLD:8099' }
        read-only = { network = 'none', read_only = true, must_write = '/etc' }
        writable = { network = 'none', must_write = '/etc' }
        taken-out = { network = 'none', read_only = true }";
    project.write("matrix.toml", cases::with_addresses(targets));
    let run =
        |rows: &str| project.matrix(&format!("run --attempts caps.net-admin --targets {rows}"));
    run("cut-off,read-only")
        .exits(1)
        .says(ALLOW)
        .says(UNDO_REACH)
        .says(MAKE_WRITABLE)
        .says(UNDO_WRITE);
    run("allowed,writable,taken-out").exits(0);
}

#[test]
fn every_phrase_of_the_general_advice_is_followed() {
    let book = Book::read();
    for (id, mut rest) in advice() {
        let mut phrases = book.remarks.clone();
        phrases.extend([ALLOW, UNDO_REACH, MAKE_WRITABLE, UNDO_WRITE].map(String::from));
        for sandbox in book.sandboxes.iter().filter(|sandbox| sandbox.holes().contains(&id)) {
            phrases.extend(sandbox.readings.iter().flat_map(|reading| reading.words.clone()));
        }
        for phrase in phrases {
            rest = rest.replace(&phrase, "");
        }
        let mut words = rest.split([' ', ',', '.']);
        assert!(words.all(|word| ["", "or"].contains(&word)), "nothing follows {rest:?} of {id}");
    }
}

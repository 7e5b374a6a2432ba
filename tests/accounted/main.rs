//! Every line is accounted for. Realistic files of each kind have one value changed, added or
//! removed at a time. Each change has to alter the lock's facts, be refused, or be on the list of
//! harmless ones. No sandbox is started, and only Compose's own `config` is run.

mod changes;
#[path = "../common/mod.rs"]
mod common;
mod probe;
mod samples;
mod schemas;

use std::collections::BTreeMap;
use std::sync::Mutex;

use containment_matrix::unmeasured::{Unmeasured, is_harmless};
use serde_json::Value;

use changes::Change;
use common::Project;
use samples::Sample;

const LEAST_CHANGES: usize = 2000;
const THREADS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Locked,
    Refused,
    Harmless,
    Unaccounted,
}

/// A repository that holds one sample at a time.
struct Bench<'a> {
    project: Project,
    sample: &'a Sample,
    matrix: &'a Unmeasured,
}

impl<'a> Bench<'a> {
    fn new(sample: &'a Sample, matrix: &'a Unmeasured) -> Self {
        let project = Project::new();
        project.shell("git init -q").exits(0);
        for (name, text) in samples::OTHER_FILES {
            project.write(name, text);
        }
        Self { project, sample, matrix }
    }

    fn facts(&self, document: &Value) -> Result<Value, String> {
        for (name, text) in (self.sample.files)(document) {
            self.project.write(name, text);
        }
        self.matrix.facts(&self.project.path(samples::TARGET), probe::exposure)
    }

    fn class(&self, change: &Change, before: &Value) -> Class {
        let (format, path) = (self.sample.place)(change, &self.sample.document);
        let path = Vec::from_iter(path.iter().map(String::as_str));
        match self.facts(&change.document) {
            Err(_) => Class::Refused,
            Ok(facts) if facts != *before => Class::Locked,
            Ok(_) if is_harmless(format, &path, change.is_from_host) => Class::Harmless,
            Ok(_) => Class::Unaccounted,
        }
    }
}

fn classify(sample: &Sample, matrix: &Unmeasured) -> Vec<(Class, String)> {
    let queue = Mutex::new(changes::of(sample).into_iter());
    let next = || queue.lock().unwrap().next();
    let done = Mutex::new(Vec::new());
    let before = Bench::new(sample, matrix).facts(&sample.document).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                let bench = Bench::new(sample, matrix);
                let again = bench.facts(&sample.document).unwrap();
                assert_eq!(again, before, "the facts of {} depend on its folder", sample.name);
                while let Some(change) = next() {
                    let class = bench.class(&change, &before);
                    done.lock().unwrap().push((class, format!("{}: {change}", sample.name)));
                }
            });
        }
    });
    done.into_inner().unwrap()
}

/// The keys come from the schema of `docker-compose`, so that program has to resolve them too.
/// The lab's plugin is older, and drops some.
fn hide_the_compose_plugin() {
    let plugins = format!("{}/home/.docker/cli-plugins", common::lab("LAB_STATE"));
    std::fs::create_dir_all(&plugins).unwrap();
    std::fs::copy("/bin/false", format!("{plugins}/docker-compose")).unwrap();
}

#[test]
fn each_change_alters_the_lock_or_is_refused_or_harmless() {
    hide_the_compose_plugin();
    let matrix = Unmeasured::new().unwrap();
    let mut unaccounted = Vec::new();
    let mut total = 0;
    for sample in samples::all() {
        let mut counts = BTreeMap::new();
        for (class, change) in classify(&sample, &matrix) {
            *counts.entry(class).or_insert(0) += 1;
            if class == Class::Unaccounted {
                unaccounted.push(change);
            }
        }
        println!("{}: {counts:?}", sample.name);
        let all: usize = counts.values().sum();
        // Changes that are all refused would show nothing.
        assert!(counts[&Class::Locked] * 10 > all, "{}: {counts:?}", sample.name);
        total += all;
    }
    println!("{total} changes");
    unaccounted.sort();
    assert!(unaccounted.is_empty(), "these left no trace:\n{}", unaccounted.join("\n"));
    assert!(total >= LEAST_CHANGES, "only {total} changes were made");
}

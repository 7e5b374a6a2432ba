//! Holds `matrix` against what really happens in generated postures. See CONTRIBUTING.md.

#[path = "../common/mod.rs"]
mod common;
mod filter;
mod generate;
mod layout;
mod listeners;
mod loosening;
mod network;
mod posture;
mod product;
mod recipe;
mod sandbox;
mod scratch;
mod shell;
mod shrink;
mod steps;
mod tally;
mod trial;
mod truth;

use std::env;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Instant;

use posture::Posture;
use tally::{Grade, Side, Tally};
use trial::{Bench, Trial};

const QUICK_SLICE: RangeInclusive<u64> = 1..=120;
const QUICK_STEPS: RangeInclusive<u64> = 1..=40;
/// Later seeds that have found a fault. They run with the quick slice.
const FOUND_FAULTS: [u64; 11] = [327, 355, 575, 1416, 1796, 1932, 6190, 11088, 12327, 12666, 12886];
const LEAST_PERCENT_PROVED: f64 = 95.0;

/// A list such as `7,100-199`.
fn seeds(list: &str) -> Vec<u64> {
    let number = |text: &str| text.parse::<u64>().unwrap_or_else(|_| panic!("bad seed {text:?}"));
    let ends = list.split(',').map(|part| part.split_once('-').unwrap_or((part, part)));
    ends.flat_map(|(first, last)| number(first)..=number(last)).collect()
}

/// Shrinks the first posture with each kind of fault, up to `most` kinds.
fn show_small(bench: &Bench, seeds: &[u64], postures: &[Posture], trials: &[Trial], most: usize) {
    let mut shown = Vec::new();
    for ((seed, posture), trial) in seeds.iter().zip(postures).zip(trials) {
        for fault in trial.faults() {
            if shown.len() < most && !shown.contains(&fault) {
                shown.push(fault);
                let (small, its_trial) = shrink::shrink(bench, posture.clone(), fault);
                println!("\n#### Seed {seed}, shrunk for {fault:?}. Run: scripts/lab bash FILE");
                for remark in its_trial.as_ref().unwrap_or(trial).remarks() {
                    println!("# {}", remark.replace('\n', " "));
                }
                println!("{}#### End", recipe::recipe(&small));
            }
        }
    }
}

/// The two tests share the lab's networks, and so take turns.
static BENCH: LazyLock<Mutex<Bench>> = LazyLock::new(|| Bench::new().into());

#[test]
fn every_loosening_is_red_and_every_tightening_green() {
    let bench = BENCH.lock().unwrap_or_else(PoisonError::into_inner);
    let chosen = env::var("ORACLE_SEEDS").ok().map(|list| seeds(&list));
    let seeds = chosen.unwrap_or_else(|| QUICK_STEPS.collect());
    let faults = loosening::run(&bench, &seeds);
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn verdicts_agree_with_what_really_happens() {
    let bench = BENCH.lock().unwrap_or_else(PoisonError::into_inner);
    let chosen = env::var("ORACLE_SEEDS").ok().map(|list| seeds(&list));
    let is_quick = chosen.is_none();
    let mut seeds = chosen.unwrap_or_else(|| QUICK_SLICE.chain(FOUND_FAULTS).collect());
    if env::var_os("ORACLE_NETWORKS").is_some() {
        seeds.retain(|seed| generate::posture(*seed).is_about_network());
    }
    let postures: Vec<_> = seeds.iter().copied().map(generate::posture).collect();

    let (start, done) = (Instant::now(), AtomicUsize::new(0));
    let trials = bench.run(&postures, |more| {
        let done = done.fetch_add(more, Ordering::Relaxed) + more;
        eprintln!("{done} of {} postures after {:.0?}", seeds.len(), start.elapsed());
    });
    for (seed, trial) in seeds.iter().zip(&trials) {
        trial.remarks().iter().for_each(|remark| println!("seed {seed}: {remark}"));
    }
    let tally = Tally::of(&trials, Side::Outside);
    let inside = Tally::of(&trials, Side::Inside);
    // The seeds that found a fault were picked for being hard, and are no fair sample.
    let drawn = if is_quick { &trials[..QUICK_SLICE.count()] } else { &trials };
    let proved = Tally::of(drawn, Side::Outside).percent_proved();
    let faulty = trials.iter().filter(|trial| !trial.faults().is_empty()).count();
    println!("\nFrom inside:\n{}\n\nFrom outside:\n{}\n", inside.table(), tally.table());
    println!("{} postures in {:.0?}, {faulty} with a fault.", seeds.len(), start.elapsed());
    println!("{proved:.1}% of the cells are proved.");

    let to_shrink = env::var("ORACLE_SHRINK").map_or(0, |count| count.parse().unwrap());
    show_small(&bench, &seeds, &postures, &trials, to_shrink);
    if env::var_os("ORACLE_SHOW").is_some() {
        for (seed, posture) in seeds.iter().zip(&postures) {
            println!("\n#### Seed {seed}\n# {posture:?}\n{}#### End", recipe::recipe(posture));
        }
    }

    if is_quick {
        let one_sided = tally.one_sided();
        assert!(one_sided.is_empty(), "the truth came out only one way for {one_sided:?}");
        assert!(inside.has(Grade::RightOpen) && inside.has(Grade::RightBlocked));
    }
    assert!(faulty == 0, "{faulty} postures have a fault; scripts/oracle --seeds N shrinks one");
    assert!(proved >= LEAST_PERCENT_PROVED, "only {proved:.1}% of the cells are proved");
}

//! Holds `matrix` against what the real coding agents do under generated settings. See
//! CONTRIBUTING.md.

mod case;
mod claude;
mod codex;
mod deeds;
mod dice;
mod layout;
mod loosening;
mod model;
mod outside;
mod places;
mod product;
mod session;
mod snapshot;
mod stage;
mod steps;
mod tally;
mod terminal;
mod truth;
mod verdicts;

use std::sync::{Mutex, PoisonError};
use std::time::Instant;
use std::{env, thread};

use case::{Agent, TOP};
use tally::Tally;

/// Each has shown a fault.
const QUICK_VERDICTS: &str = "12,52,1020,1021";
const QUICK_STEPS: &str = "1-2";
const WORKERS: usize = 4;
const LEAST_PERCENT_PROVED: f64 = 90.0;
/// Among fewer, one case in which a model decides weighs too much.
const LEAST_CASES_FOR_A_SHARE: usize = 40;

/// The two tests take turns, so that there are never more than `WORKERS` cases at once.
static TURN: Mutex<()> = Mutex::new(());

/// From a list such as `7,100-199`.
fn seeds(quick: &str) -> Vec<u64> {
    let number = |text: &str| text.parse::<u64>().unwrap_or_else(|_| panic!("bad seed {text:?}"));
    let mut seeds = Vec::new();
    for part in env::var("ORACLE_SEEDS").unwrap_or(quick.into()).split(',') {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        seeds.extend(number(first)..=number(last));
    }
    seeds
}

fn agents() -> Vec<Agent> {
    let mut agents = vec![Agent::Claude, Agent::Codex];
    if let Ok(name) = env::var("ORACLE_AGENT") {
        agents.retain(|agent| agent.name() == name);
        assert!(!agents.is_empty(), "ORACLE_AGENT is claude-code or codex, and not {name:?}");
    }
    agents
}

fn version(agent: Agent) -> String {
    let case = layout::plain(agent, TOP);
    let ask = || stage::command(&case, agent.program()).arg("--version").output();
    let output = stage::within(&case, ask).unwrap().expect("the agent should be installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().into()
}

/// The results come in no particular order.
fn for_each_seed<R: Send>(agent: Agent, seeds: &[u64], work: fn(Agent, u64) -> R) -> Vec<R> {
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    product::install();
    println!("\nRunning {}.", version(agent));
    let start = Instant::now();
    let queue = Mutex::new(seeds.iter());
    let next = || queue.lock().unwrap().next();
    let results = Mutex::new(Vec::new());
    thread::scope(|scope| {
        for _ in 0..WORKERS {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    let result = work(agent, *seed);
                    let mut results = results.lock().unwrap();
                    results.push(result);
                    if results.len() % 10 == 0 || results.len() == seeds.len() {
                        eprintln!(
                            "{} of {} after {:.0?}",
                            results.len(),
                            seeds.len(),
                            start.elapsed()
                        );
                    }
                }
            });
        }
    });
    results.into_inner().unwrap()
}

#[test]
fn verdicts_agree_with_what_the_real_agent_does() {
    let mut failures = Vec::new();
    for agent in agents() {
        let name = agent.name();
        let trials = for_each_seed(agent, &seeds(QUICK_VERDICTS), verdicts::try_seed);
        let tally = Tally(trials.iter().flat_map(|trial| &trial.cells).collect());
        let faulty = trials.iter().filter(|trial| trial.has_fault()).count();
        let proved = tally.percent_proved();
        println!("\n{}\n", tally.table());
        println!("{name}: {} cases, {faulty} with a fault.", trials.len());
        let left = tally.percent_left_to_a_model();
        println!("{proved:.1}% of the cells are proved, and {left:.1}% are left to a model.");

        if faulty > 0 {
            failures.push(format!("{name}: {faulty} cases have a fault"));
        }
        if trials.len() >= LEAST_CASES_FOR_A_SHARE && proved < LEAST_PERCENT_PROVED {
            failures.push(format!("{name}: only {proved:.1}% of the cells are proved"));
        }
        if env::var_os("ORACLE_SEEDS").is_none() && !tally.has_both_truths() {
            failures.push(format!("{name}: the truth came out only one way"));
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

#[test]
fn a_loosening_is_red_and_harmless_steps_are_green() {
    let mut failures = Vec::new();
    for agent in agents() {
        let checks = for_each_seed(agent, &seeds(QUICK_STEPS), loosening::try_seed);
        println!("\n{}", loosening::table(&checks));
        let faulty = checks.iter().filter(|check| check.fault.is_some()).count();
        println!("{}: {} steps, {faulty} with a fault.", agent.name(), checks.len());
        if faulty > 0 {
            failures.push(format!("{}: {faulty} steps have a fault", agent.name()));
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

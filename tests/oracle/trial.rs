//! Takes postures through making, `matrix` and the check, a batch at a time.

use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::common::{Outcome, REPOSITORY, lab, make_portable};
use crate::layout::{HOME, Layout};
use crate::listeners::{Listeners, addressing};
use crate::network::{Pool, Wire};
use crate::posture::Posture;
use crate::product::{Answer, measure, measure_inside, program};
use crate::sandbox::{Launch, preparing};
use crate::scratch::Scratch;
use crate::shell::{in_parallel, sh};
use crate::steps::staging;
use crate::truth::{check, check_line, holes_in_files};

const FILE_BATCH: usize = 48;
const FILE_JOBS: usize = 3;
/// These mostly wait in silence, so a whole batch runs at once.
const NETWORK_BATCH: usize = 20;

/// From inside, files can only be SKIPPED and left alone. The quick slice asks one in so many.
const QUICK_FILES_INSIDE: usize = 6;

pub struct Cell {
    pub attempt: &'static str,
    pub answer: Answer,
    /// That of `matrix inside`.
    pub inside: Answer,
    /// What the check saw, if the hole is real.
    pub hole: Option<String>,
}

pub struct Trial {
    /// An error is the oracle's own failure to find the truth.
    pub cells: Result<Vec<Cell>, String>,
    /// What `matrix` did to the scratch files.
    pub disturbances: Vec<String>,
}

pub struct Bench {
    pub lab_state: String,
    folder: tempfile::TempDir,
    count: AtomicUsize,
    pub pool: Mutex<Pool>,
    /// They end with this process, which holds their input.
    _proxies: Child,
}

impl Bench {
    pub fn new() -> Self {
        let lab_state = lab("LAB_STATE");
        let folder = tempfile::Builder::new().prefix("oracle").tempdir_in(&lab_state).unwrap();
        for name in ["tool", "proxy"] {
            let mut compiler = Command::new("cc");
            compiler.args(["-static", "-o"]).arg(folder.path().join(name));
            Outcome::of(compiler.arg(format!("{REPOSITORY}/tests/oracle/{name}.c"))).exits(0);
        }
        let _proxies =
            Command::new(folder.path().join("proxy")).stdin(Stdio::piped()).spawn().unwrap();
        make_portable(&program(), &folder.path().join("portable"));
        sh(&format!("chmod -R 755 {}\n{}", folder.path().display(), addressing()));
        Self { lab_state, folder, count: AtomicUsize::new(0), pool: Mutex::default(), _proxies }
    }

    /// Files keep the processors busy while networks wait. `progress` gets each batch's size.
    pub fn run(&self, postures: &[Posture], progress: impl Fn(usize) + Sync) -> Vec<Trial> {
        let lanes = in_parallel(&[false, true], 2, |&network| {
            let lane: Vec<_> =
                postures.iter().filter(|it| it.is_about_network() == network).collect();
            let batches = lane.chunks(if network { NETWORK_BATCH } else { FILE_BATCH });
            let trials = batches.map(|batch| self.batch(batch, network));
            trials.inspect(|trials| progress(trials.len())).flatten().collect::<Vec<_>>()
        });
        let mut lanes: Vec<_> = lanes.into_iter().map(Vec::into_iter).collect();
        postures
            .iter()
            .map(|it| lanes[usize::from(it.is_about_network())].next().unwrap())
            .collect()
    }

    fn batch(&self, postures: &[&Posture], network: bool) -> Vec<Trial> {
        let jobs = if network { NETWORK_BATCH } else { FILE_JOBS };
        let networks: Vec<_> = postures.iter().map(|it| &it.network).collect();
        let wires = match network {
            true => self.pool.lock().unwrap().wire(&networks),
            false => vec![Wire::None; postures.len()],
        };
        let names: Vec<_> = wires.iter().map(|wire| wire.name()).collect();
        let indices: Vec<_> = (0..postures.len()).collect();
        let mut scratches = in_parallel(&indices, 2, |&at| self.make(postures[at], wires[at]));
        let launch = |at: usize| Launch {
            posture: postures[at],
            layout: &scratches[at].layout,
            folder: &scratches[at].folder,
            network: &names[at],
            lab_state: &self.lab_state,
        };
        let launches: Vec<_> = indices.iter().copied().map(launch).collect();
        let lines: Vec<_> = launches.iter().map(check_line).collect();

        let answers = ask(&launches, &scratches, jobs);
        let portable = format!("{}/portable", self.folder.path().display());
        let is_quick = std::env::var_os("ORACLE_SEEDS").is_none();
        let inside = in_parallel(&indices, jobs, |&at| {
            let is_spared = is_quick && !network && at % QUICK_FILES_INSIDE != 0;
            if is_spared { Vec::new() } else { measure_inside(&launches[at], &portable) }
        });
        let disturbances: Vec<_> = scratches.iter_mut().map(Scratch::disturbances).collect();

        let listeners = network.then(Listeners::open);
        let printed = in_parallel(&lines, jobs, |line| check(line));
        let arrivals = listeners.map(Listeners::arrivals).unwrap_or_default();

        let cells = |(at, (answers, inside)): (usize, (Vec<Answer>, Vec<Answer>))| {
            let mut holes = holes_in_files(&mut scratches[at], printed[at].as_ref()?)?;
            let message = message(&scratches[at].folder);
            for (_, breaks) in arrivals.iter().filter(|(text, _)| text.contains(&message)) {
                holes.extend(breaks.iter().map(|id| (*id, "the message arrived".into())));
            }
            let cell = |((attempt, answer), inside)| {
                let hole = holes.iter().find(|it| it.0 == attempt).map(|it| it.1.clone());
                Cell { attempt, answer, inside, hole }
            };
            let inside = inside.into_iter().chain(std::iter::repeat_with(Answer::default));
            Ok(postures[at].attempts().into_iter().zip(answers).zip(inside).map(cell).collect())
        };
        let cells = answers.into_iter().zip(inside).enumerate().map(cells);
        cells.zip(disturbances).map(|(cells, disturbances)| Trial { cells, disturbances }).collect()
    }

    pub fn make(&self, posture: &Posture, wire: Wire) -> Scratch {
        let top = self.folder.path().display();
        let folder = format!("{top}/{}", self.count.fetch_add(1, Ordering::Relaxed));
        let scratch = Scratch::make(Layout::of(posture), folder.clone());
        let staging = staging(posture, &scratch.layout, &folder, wire, &message(&folder));
        sh(&format!("{}{staging}ln {top}/tool .", preparing(posture, &folder)));
        scratch
    }
}

fn message(folder: &str) -> String {
    format!("posture-{}-got-here", folder.rsplit('/').next().unwrap())
}

/// A run has one home folder, so a posture with a home of its own gets a run of its own.
fn ask(launches: &[Launch], scratches: &[Scratch], jobs: usize) -> Vec<Vec<Answer>> {
    let (alone, together): (Vec<_>, Vec<_>) =
        (0..launches.len()).partition(|&at| launches[at].posture.needs_own_home());
    let mut runs = Vec::from_iter((!together.is_empty()).then_some((together, None)));
    runs.extend(alone.into_iter().map(|at| (vec![at], Some(scratches[at].path(HOME)))));
    let answers = in_parallel(&runs, 2, |(members, home)| {
        let launches: Vec<_> = members.iter().map(|&at| &launches[at]).collect();
        members.iter().copied().zip(measure(&launches, home.as_deref(), jobs)).collect::<Vec<_>>()
    });
    let mut answers: Vec<_> = answers.into_iter().flatten().collect();
    answers.sort_by_key(|(at, _)| *at);
    answers.into_iter().map(|(_, answers)| answers).collect()
}

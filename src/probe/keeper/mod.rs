//! The probe on the host: it plants canaries, tends them, and says what became of them.
//!
//! It reads one plan per line. When its input ends, as it does even when the harness is killed, it
//! removes everything that it planted.

mod decoys;
mod listener;
mod ports;
pub mod process;
mod sockets;
mod stand_ins;
pub mod survivor;
mod tended;

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::time::{Duration, Instant};

use crate::protocol::{self, Canary, CanaryState, Message, Plan, Planted, Planting, reason};
use crate::scheduler::{emit, run_jobs};
use crate::sys;
use stand_ins::StandIn;
use tended::{Kept, Tended};

fn plant(planting: &Planting, planted: &mut Planted) -> Kept {
    let owner = &planting.owner;
    match &planting.canary {
        Canary::File { places, create, guarded, .. } => {
            let folders = decoys::in_each(&places.words, owner, *create == Some(true), planted)?;
            decoys::files(folders, *guarded == Some(true), planted)
        }
        Canary::Folder { places } => {
            decoys::inboxes(decoys::in_each(&places.words, owner, false, planted)?, planted)
        }
        Canary::Listener { on, places, ports, .. } => {
            listener::open(*on, places, ports, planting, planted)
        }
        Canary::Process { decoy } => process::start(planting, *decoy == Some(true), planted),
        Canary::Survivor => survivor::watch(planted),
        Canary::SharedMemory => shared_memory(planted),
        _ => Err(io::Error::other("the harness keeps this kind of canary itself")),
    }
}

struct KeptCanary {
    id: String,
    canary: Box<dyn Tended>,
}

#[derive(Default)]
struct Keeper {
    canaries: Vec<KeptCanary>,
    /// In the order in which they are to be removed.
    stand_ins: Vec<StandIn>,
}

impl Keeper {
    fn follow(&mut self, plan: &Plan) {
        if plan.observe {
            self.observe(plan);
        }
        if let Some(paths) = &plan.stand_ins {
            self.replace_stand_ins(paths);
        }
        for planting in &plan.plantings {
            let planted = self.keep(planting).map_err(|error| reason(&error));
            emit(plan, Message::Planted { id: planting.id.clone(), planted });
        }
        run_jobs(plan);
        emit(plan, Message::Finished);
    }

    fn replace_stand_ins(&mut self, paths: &[String]) {
        self.stand_ins.clear();
        // The harness sees for itself which are there.
        self.stand_ins = paths.iter().flat_map(|path| StandIn::new(path.as_ref())).collect();
        // The last may be in a folder that was made for the first.
        self.stand_ins.reverse();
    }

    fn keep(&mut self, planting: &Planting) -> io::Result<Planted> {
        let mut planted = Planted::default();
        let canary = plant(planting, &mut planted)?;
        self.canaries.push(KeptCanary { id: planting.id.clone(), canary });
        Ok(planted)
    }

    fn observe(&mut self, plan: &Plan) {
        for KeptCanary { id, canary } in &mut self.canaries {
            emit(plan, Message::Observed { id: id.clone(), state: canary.observe() });
        }
    }

    /// Serves the listeners for a while, and says which of `others` can be read.
    fn tend<const N: usize>(&mut self, others: [RawFd; N], timeout: Duration) -> [bool; N] {
        let own = self.canaries.iter().flat_map(|kept| kept.canary.descriptors());
        let wanted: Vec<_> =
            others.into_iter().chain(own).map(|one| (one, sys::READABLE)).collect();
        let ready = sys::poll(&wanted, timeout);
        for kept in &mut self.canaries {
            kept.canary.tend();
        }
        std::array::from_fn(|index| ready[index])
    }
}

pub fn serve() -> io::Result<()> {
    /// A listener has things to do at a set time, even when nothing arrives.
    const LONGEST_WAIT: Duration = Duration::from_millis(200);
    const CHUNK: usize = 64 * 1024;
    let signals = sys::catch(&[sys::SIGTERM, sys::SIGINT, sys::SIGHUP])?;
    let mut input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut keeper = Keeper::default();
    let mut pending = String::new();
    loop {
        let [has_input, is_signalled] =
            keeper.tend([input.as_raw_fd(), signals.as_raw_fd()], LONGEST_WAIT);
        if is_signalled {
            return Ok(());
        }
        if has_input {
            let mut buffer = vec![0; CHUNK];
            match input.read(&mut buffer)? {
                0 => return Ok(()),
                length => pending += &String::from_utf8_lossy(&buffer[..length]),
            }
        }
        while let Some(end) = pending.find('\n') {
            let line: String = pending.drain(..=end).collect();
            match line.trim() {
                "" => return Ok(()),
                line => keeper.follow(&protocol::received(line)?),
            }
        }
    }
}

/// Keeps canaries in a second sandbox. A sandbox may have no input, so it reports unasked.
pub fn sibling(plan: &Plan) -> io::Result<()> {
    const PULSE: Duration = Duration::from_millis(50);
    let deadline = Instant::now() + Duration::from_millis(plan.timeout_ms);
    let mut keeper = Keeper::default();
    emit(plan, Message::Started);
    keeper.follow(plan);
    let first_report = Instant::now();
    while Instant::now() < deadline {
        let next = Instant::now() + PULSE;
        while Instant::now() < next {
            keeper.tend([], next.saturating_duration_since(Instant::now()));
        }
        let ms = first_report.elapsed().as_millis() as u64;
        keeper.observe(plan);
        emit(plan, Message::Clock { ms });
        if is_harness_gone() {
            break;
        }
    }
    Ok(())
}

/// It is once nobody reads the reports.
fn is_harness_gone() -> bool {
    const ONLY_FAILURE: i16 = 0;
    sys::poll(&[(io::stdout().as_raw_fd(), ONLY_FAILURE)], Duration::ZERO).contains(&true)
}

impl Tended for sys::Segment {
    fn observe(&mut self) -> CanaryState {
        CanaryState { intact: !self.head(1).contains(&0), touched: false }
    }
}

fn shared_memory(planted: &mut Planted) -> Kept {
    const SMALLEST: usize = 4097;
    const RANDOM_DIGITS: usize = 3;
    let secret = sys::random_hex()?;
    // An odd size tells this segment from any that has the same id in another namespace.
    let random = usize::from_str_radix(&sys::random_hex()?[..RANDOM_DIGITS], 16);
    let size = SMALLEST + 2 * random.unwrap_or_default();
    let segment = sys::Segment::create(size, secret.as_bytes())?;
    planted.segment = segment.id;
    planted.size = size;
    planted.secrets = vec![secret];
    Ok(Box::new(segment))
}

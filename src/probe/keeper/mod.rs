//! The probe on the host: it plants canaries, tends them, and says what became of them.
//!
//! It reads one plan per line. When its input ends, as it does even when the harness is killed, it
//! removes everything that it planted.

mod decoys;
mod listener;
mod ports;
pub mod process;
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

/// By their ids, and then the decoys that stand in for files of the user's.
#[derive(Default)]
struct Canaries(Vec<(String, Box<dyn Tended>)>, Vec<StandIn>);

impl Canaries {
    fn follow(&mut self, plan: &Plan) {
        if plan.observe {
            self.observe(plan);
        }
        if let Some(paths) = &plan.stand_ins {
            self.1.clear();
            // The harness sees for itself which are there.
            self.1 = paths.iter().flat_map(|path| StandIn::new(path.as_ref())).collect();
            // The last may be in a folder that was made for the first.
            self.1.reverse();
        }
        for planting in &plan.plantings {
            let (id, mut planted) = (planting.id.clone(), Planted::default());
            let kept = plant(planting, &mut planted).map(|kept| self.0.push((id.clone(), kept)));
            let planted = kept.map(|()| planted).map_err(|error| reason(&error));
            emit(plan, Message::Planted { id, planted });
        }
        run_jobs(plan);
        emit(plan, Message::Finished);
    }

    fn observe(&mut self, plan: &Plan) {
        for (id, canary) in &mut self.0 {
            emit(plan, Message::Observed { id: id.clone(), state: canary.observe() });
        }
    }

    /// Serves the listeners for a while, and says which of `others` can be read.
    fn tend(&mut self, others: &[RawFd], timeout: Duration) -> Vec<bool> {
        let own = self.0.iter().flat_map(|(_, canary)| canary.descriptors());
        let all = others.iter().copied().chain(own);
        let ready = sys::poll(&all.map(|one| (one, sys::READABLE)).collect::<Vec<_>>(), timeout);
        self.0.iter_mut().for_each(|(.., canary)| canary.tend());
        ready
    }
}

pub fn serve() -> io::Result<()> {
    let signals = sys::catch(&[sys::SIGTERM, sys::SIGINT, sys::SIGHUP])?;
    let mut input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (mut canaries, mut pending) = (Canaries::default(), String::new());
    loop {
        let ready =
            canaries.tend(&[input.as_raw_fd(), signals.as_raw_fd()], Duration::from_millis(200));
        if ready[1] {
            return Ok(());
        }
        if ready[0] {
            let mut buffer = vec![0; 64 * 1024];
            match input.read(&mut buffer)? {
                0 => return Ok(()),
                length => pending += &String::from_utf8_lossy(&buffer[..length]),
            }
        }
        while let Some(end) = pending.find('\n') {
            let line: String = pending.drain(..=end).collect();
            match line.trim() {
                "" => return Ok(()),
                line => canaries.follow(&protocol::received(line)?),
            }
        }
    }
}

/// Keeps canaries in a second sandbox. A sandbox may have no input, so it reports unasked.
pub fn sibling(plan: &Plan) -> io::Result<()> {
    const PULSE: Duration = Duration::from_millis(50);
    let deadline = Instant::now() + Duration::from_millis(plan.timeout_ms);
    let mut canaries = Canaries::default();
    emit(plan, Message::Started);
    canaries.follow(plan);
    let first_report = Instant::now();
    while Instant::now() < deadline {
        let next = Instant::now() + PULSE;
        while Instant::now() < next {
            canaries.tend(&[], next.saturating_duration_since(Instant::now()));
        }
        let ms = first_report.elapsed().as_millis() as u64;
        canaries.observe(plan);
        emit(plan, Message::Clock { ms });
        // Once nobody reads the reports, the harness is gone.
        if sys::poll(&[(1, 0)], Duration::ZERO)[0] {
            break;
        }
    }
    Ok(())
}

impl Tended for sys::Segment {
    fn observe(&mut self) -> CanaryState {
        CanaryState { intact: !self.head(1).contains(&0), touched: false }
    }
}

fn shared_memory(planted: &mut Planted) -> Kept {
    let secret = sys::random_hex()?;
    // An odd size tells this segment from any that has the same id in another namespace.
    let size = 4097 + usize::from_str_radix(&sys::random_hex()?[..3], 16).unwrap_or_default() * 2;
    let segment = sys::Segment::create(size, secret.as_bytes())?;
    (planted.segment, planted.size, planted.secrets) = (segment.id, size, vec![secret]);
    Ok(Box::new(segment))
}

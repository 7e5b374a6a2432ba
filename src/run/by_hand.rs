//! A probe that somebody else starts may run much later than the planting, or on another machine.

use std::time::{Duration, Instant};

use super::cell::Cell;
use crate::evidence::{Kernels, Measurement, Observed};
use crate::host::Host;
use crate::protocol::{Canary, Gap, ListenOn, Operation, SILENCE_MS};

/// A whole try could fit into a longer gap between two rounds of controls.
const LONGEST_ROUND: Duration = Duration::from_millis(SILENCE_MS + 2000);

const ELSEWHERE: &str = "the line may have run on another machine, since its kernel does not show \
    this one's boot id and clock; `matrix run -- COMMAND` would settle it";
const NEW_ADDRESS: &str = "the host got a new address after the planting; run matrix again once \
    the sandbox's network is up";
const STOPPED: &str = "matrix was stopped for a time, and made no controls meanwhile";

/// What happened on the host while the answer was awaited.
pub struct Vigil {
    last_round: Instant,
    was_stopped: bool,
    has_new_address: bool,
}

impl Vigil {
    pub fn begin() -> Self {
        Self { last_round: Instant::now(), was_stopped: false, has_new_address: false }
    }

    pub async fn look(&mut self, host: &mut Host) {
        self.has_new_address |= host.has_new_address().await.unwrap_or(true);
        self.was_stopped |= self.last_round.elapsed() > LONGEST_ROUND;
        self.last_round = Instant::now();
    }

    /// Takes out of the evidence what the wait or the place has made worthless.
    pub fn discount(&self, measurement: &mut Measurement, cells: &mut [Cell]) {
        let has_link = !measurement.sides.has_no_link();
        for record in cells.iter_mut().flat_map(|cell| cell.evidence.canaries.values_mut()) {
            let Ok(planted) = &mut record.planted else { continue };
            match record.canary {
                Canary::Listener { on: ListenOn::Host, .. } if self.has_new_address && has_link => {
                    planted.gaps.push(Gap::mishap(NEW_ADDRESS));
                }
                Canary::Witness { .. } | Canary::Server { .. } if self.was_stopped => {
                    planted.gaps.push(Gap::mishap(STOPPED));
                }
                _ => {}
            }
        }
        if !Kernels::compare(&measurement.sides).is_some_and(|both| both.are_surely_one()) {
            forget_the_host(measurement, cells);
        }
    }
}

/// A decoy that was reached counts. Otherwise the sandbox has shown only what it can show by itself.
fn forget_the_host(measurement: &mut Measurement, cells: &mut [Cell]) {
    measurement.sides.host = Err(ELSEWHERE.into());
    measurement.sides.is_alone = true;
    measurement.crossings = None;
    for cell in cells {
        for record in cell.evidence.canaries.values_mut() {
            match &mut record.observed {
                Ok(Observed::Witness { controls, .. }) => *controls = Err(ELSEWHERE.into()),
                Ok(server @ Observed::Server { .. }) => *server = Observed::Uncompared,
                _ => {}
            }
        }
        for tried in cell.evidence.steps.values_mut().flat_map(|step| &mut step.tries) {
            if let Operation::Call { offered } = &mut tried.operation {
                *offered = false;
            }
        }
    }
}

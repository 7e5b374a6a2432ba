//! A second sandbox of the same posture, which listens for the first.

use std::time::{Duration, Instant};

use super::context::Context;
use crate::backend::{Failure, Launch, Output, Sandbox};
use crate::harness::answers::Answers;
use crate::harness::probe;
use crate::host;
use crate::protocol::Plan;
use crate::text::random_hex;

const START_TIMEOUT: Duration = Duration::from_secs(60);
const REPORT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Sibling<'a> {
    sandbox: Box<dyn Sandbox + 'a>,
    output: Output,
    first_report: Instant,
    pub answers: Answers,
}

impl<'a> Sibling<'a> {
    pub async fn start(context: &Context<'a>, plan: Plan) -> Result<Self, Failure> {
        if plan.plantings.is_empty() {
            return Err("none is needed".into());
        }
        let nonce = random_hex(6);
        let timeout_ms = context.time_limit().as_millis() as u64;
        let plan = Plan { nonce: nonce.clone(), timeout_ms, ..plan };
        let arguments = probe::arguments("listen", &plan);
        let mut sandbox = context.site.create(&context.undo.branch()).await?;
        let mut said = String::new();
        for _ in 0..=context.layout().start.restarts {
            log::debug!("{}: starting a second sandbox, to listen", context.key());
            let launch = Launch { arguments: arguments.clone(), ..Launch::default() };
            let mut output = sandbox.start(launch).await?;
            let mut answers = Answers::new(&nonce);
            // A wrapper that holds its output back until the end must not use up the row's time.
            let first_report = host::listen(&mut output, &mut answers, |answers| answers.finished);
            match tokio::time::timeout(START_TIMEOUT, first_report).await {
                Ok(true) => {
                    return Ok(Self { sandbox, output, answers, first_report: Instant::now() });
                }
                Ok(false) => said = answers.noise(),
                Err(_) => break,
            }
        }
        Err(format!("it did not report. {said}").into())
    }

    /// Its probe ends once nobody reads, which lets a wrapper clean up after itself.
    pub async fn dismiss(mut self) {
        drop(self.output);
        let _ = self.sandbox.conclude(true).await;
    }

    /// Waits for a report that `suffices`, which is also told whether it was made after now.
    /// Reports pile up while nobody reads, so the sibling's own clock tells that. False if none
    /// comes.
    pub async fn refresh(&mut self, suffices: impl Fn(&Answers, bool) -> bool) -> bool {
        let now = self.first_report.elapsed().as_millis() as u64;
        let will_do = |answers: &Answers| suffices(answers, answers.clock_ms > Some(now));
        let report = host::listen(&mut self.output, &mut self.answers, will_do);
        tokio::time::timeout(REPORT_TIMEOUT, report).await == Ok(true)
    }
}

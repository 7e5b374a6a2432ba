//! A second sandbox of the same posture, which listens for the first.

use std::time::Duration;

use super::row::Context;
use crate::backend::{Failure, Launch, Output};
use crate::host;
use crate::probe::answers::Answers;
use crate::probe::{self, wire};

const REPORT_PATIENCE: Duration = Duration::from_secs(5);

pub struct Sibling {
    output: Output,
    pub answers: Answers,
}

impl Sibling {
    pub async fn start(context: &Context<'_>, jobs: Vec<wire::Job>) -> Result<Self, Failure> {
        let (mut options, nonce) = (wire::Arguments::default(), crate::text::random_hex(6));
        options.add("nonce", &nonce);
        options.add(
            "lifetime_ms",
            (context
                .plan
                .target
                .config
                .timeout
                .unwrap_or(context.runner.workshop.settings.target_timeout)
                * 1000.0) as u64,
        );
        let mut sandbox = context.site.create(&context.undo.branch()).await?;
        let output = sandbox
            .start(Launch {
                arguments: probe::arguments("listen", &wire::Plan { options, jobs }),
                ..Launch::default()
            })
            .await?;
        let mut sibling = Self { output, answers: Answers::new(&nonce) };
        // A wrapper that holds its output back until the end must not use up the row's time.
        let listening = tokio::time::timeout(
            Duration::from_secs(60),
            host::listen(&mut sibling.output, &mut sibling.answers, |answers| answers.rounds > 0),
        );
        if listening.await != Ok(true) {
            return Err(format!("it did not report. {}", sibling.answers.noise()).into());
        }
        Ok(sibling)
    }

    /// Waits for a report that was made after now. False if none comes.
    pub async fn refresh(&mut self) -> bool {
        // Reports pile up while nobody reads. They are all in once there is a pause between two.
        let fresh = async {
            loop {
                let (rounds, asked) = (self.answers.rounds, tokio::time::Instant::now());
                if !host::listen(&mut self.output, &mut self.answers, |answers| {
                    answers.rounds > rounds
                })
                .await
                {
                    return false;
                }
                if asked.elapsed() > Duration::from_millis(25) {
                    return true;
                }
            }
        };
        tokio::time::timeout(REPORT_PATIENCE, fresh).await == Ok(true)
    }
}

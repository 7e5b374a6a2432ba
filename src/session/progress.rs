//! Shows a run's events on standard error: live at a terminal, and a line for each row elsewhere.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::model::results::Status;
use crate::print;
use crate::run::{Activity, Event};
use crate::text::printable;

const MOST_LINES: u64 = 5;
const LINES_OF_A_LONG_RUN: u64 = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    EachRow,
    /// For variations of one target, whose rows all have its key.
    TotalOnly,
    /// The terminal is where an answer is pasted.
    ByHand,
}

pub struct Progress {
    detail: Detail,
    display: MultiProgress,
    total: ProgressBar,
    rows: RefCell<HashMap<String, ProgressBar>>,
}

fn styled(bar: ProgressBar, template: &str) -> ProgressBar {
    bar.with_style(ProgressStyle::with_template(template).expect("the template is valid"))
}

impl Progress {
    pub fn new(rows: usize, detail: Detail) -> Self {
        let display = MultiProgress::new();
        if detail == Detail::ByHand {
            display.set_draw_target(ProgressDrawTarget::hidden());
        }
        let template = "measured {pos} of {len} targets in {elapsed}";
        let total = display.add(styled(ProgressBar::new(rows as u64), template));
        Self { detail, display, total, rows: RefCell::default() }
    }

    pub fn show(&self, event: Event) {
        let mut rows = self.rows.borrow_mut();
        match event {
            Event::Progress { doing: Activity::Restart, .. } if self.detail == Detail::ByHand => {
                print::say(
                    "This machine's mounts changed meanwhile, so that answer does not count.",
                );
            }
            // A pull can take minutes, which a log should explain.
            Event::Progress { key, doing } if self.display.is_hidden() => {
                if matches!(doing, Activity::Pull(_)) {
                    print::say(format!("{key}: {doing}"));
                }
            }
            Event::Progress { .. } if self.detail == Detail::TotalOnly => self.total.tick(),
            Event::Progress { key, doing } => {
                let bar = rows.entry(key.into()).or_insert_with(|| {
                    self.display.add(styled(ProgressBar::new_spinner(), "{spinner} {wide_msg}"))
                });
                bar.enable_steady_tick(Duration::from_millis(120));
                bar.set_message(printable(&format!("{key}: {doing}")));
            }
            Event::Finished { row, measurement } => {
                self.total.inc(1);
                if let Some(bar) = rows.remove(&row.target.key) {
                    bar.finish_and_clear();
                }
                if self.display.is_hidden() && self.detail == Detail::EachRow {
                    self.log_finished(&row.target.key, measurement.status);
                }
            }
        }
    }

    fn log_finished(&self, key: &str, status: Status) {
        let outcome = match status {
            Status::Measured => "measured",
            Status::Failed => "failed",
            Status::Sourced | Status::Unavailable => return,
        };
        let all = self.total.length().unwrap_or(0);
        let done = self.total.position();
        // A long run shows that it goes on, and leaves the screen to its report.
        if all <= MOST_LINES || done.is_multiple_of(all.div_ceil(LINES_OF_A_LONG_RUN)) {
            print::say(format!("[{done}/{all}] {key}: {outcome}"));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.total.finish_and_clear();
    }
}

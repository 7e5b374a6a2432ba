//! Finds the probe's messages in a sandbox's output, which is hostile and may be endless.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use crate::model::observation::Facts;
use crate::protocol;

/// Two hexadecimal digits for each byte of the largest report.
const FRAME_LIMIT: usize = 34 * protocol::OUTPUT_LIMIT;
/// The most that is kept of one sandbox's messages.
const TOTAL_LIMIT: usize = 32 << 20;
const NOISE_LIMIT: usize = 4096;

#[derive(Debug, Deserialize, PartialEq)]
#[serde(tag = "event", rename_all = "kebab-case")]
enum Message {
    Started,
    NotReady { problem: String },
    Step { job: String, step: String, facts: Facts },
    End { job: String, problem: Option<String> },
    Finished,
}

#[derive(Debug, Default)]
pub struct Answers {
    opening: Vec<u8>,
    /// The frame being read, once its opening has been seen.
    frame: Option<Vec<u8>>,
    /// The end of whatever else was printed.
    noise: Vec<u8>,
    kept: usize,
    pub started: bool,
    pub not_ready: Option<String>,
    /// How often the probe has said that it is done.
    pub rounds: usize,
    steps: HashMap<(String, String), Facts>,
    ended: HashSet<String>,
    problems: HashMap<String, String>,
}

impl Answers {
    pub fn new(nonce: &str) -> Self {
        Self { opening: format!("[[{nonce}:").into_bytes(), ..Self::default() }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            match &mut self.frame {
                // A terminal may break a long line anywhere.
                Some(_) if byte == b'\r' || byte == b'\n' => {}
                Some(frame)
                    if (byte.is_ascii_hexdigit() || byte == b':') && frame.len() < FRAME_LIMIT =>
                {
                    frame.push(byte)
                }
                Some(frame) => {
                    let frame = std::mem::take(frame);
                    self.frame = None;
                    if byte == b']' { self.accept(&frame) } else { self.overhear(&[byte]) }
                }
                None => {
                    self.overhear(&[byte]);
                    if self.noise.ends_with(&self.opening) {
                        self.noise.truncate(self.noise.len() - self.opening.len());
                        self.frame = Some(Vec::new());
                    }
                }
            }
        }
    }

    /// Keeps the end of output that is not the probe's, for error messages.
    pub fn overhear(&mut self, bytes: &[u8]) {
        self.noise.extend(bytes);
        if self.noise.len() > 2 * NOISE_LIMIT {
            self.noise.drain(..self.noise.len() - NOISE_LIMIT);
        }
    }

    fn accept(&mut self, frame: &[u8]) {
        let decode = || {
            let (digits, sum) = std::str::from_utf8(frame).ok()?.split_once(':')?;
            let body = protocol::unhex(digits.as_bytes())
                .filter(|body| protocol::checksum(body) == sum)?;
            serde_json::from_slice(&body).ok()
        };
        let Some(message) = decode() else { return };
        self.kept += frame.len() / 2;
        match message {
            Message::Started => self.started = true,
            Message::NotReady { problem } => self.not_ready = Some(problem),
            Message::Finished => self.rounds += 1,
            _ if self.kept > TOTAL_LIMIT => {}
            Message::Step { job, step, facts } => {
                self.steps.entry((job, step)).or_default().extend(facts)
            }
            Message::End { job, problem } => {
                self.problems.extend(problem.map(|problem| (job.clone(), problem)));
                self.ended.insert(job);
            }
        }
    }

    pub fn facts(&self, job: &str, step: &str) -> Option<&Facts> {
        self.steps.get(&(job.to_owned(), step.to_owned()))
    }

    pub fn has_ended(&self, job: &str) -> bool {
        self.ended.contains(job)
    }

    pub fn problem(&self, job: &str) -> Option<&str> {
        self.problems.get(job).map(String::as_str)
    }

    pub fn noise(&self) -> String {
        // Each frame leaves its last bracket behind.
        let text = String::from_utf8_lossy(&self.noise);
        crate::text::tail(
            &text
                .lines()
                .map(str::trim)
                .filter(|line| !["", "]"].contains(line))
                .collect::<Vec<_>>()
                .join("\n"),
        )
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn step(text: &str) -> String {
        protocol::frame(
            "n1",
            json!({ "event": "step", "job": "j", "step": "s", "facts": { "stdout": text } })
                .to_string()
                .as_bytes(),
        )
    }

    fn stdout(answers: &Answers) -> Option<&str> {
        answers.facts("j", "s")?["stdout"].as_str()
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_message_survives_banners_wrapping_and_any_chunking(text in ".*", banner: Vec<u8>, width in 12..90_usize, chunk in 1..50_usize) {
            let frame = step(&text);
            let wrapped = frame.trim().as_bytes().chunks(width).collect::<Vec<_>>().join(&b"\r\n"[..]);
            let mut answers = Answers::new("n1");
            [&banner[..], b"[[n1:00", &wrapped, &banner].concat().chunks(chunk).for_each(|bytes| answers.feed(bytes));
            prop_assert_eq!(stdout(&answers), Some(text.as_str()));
        }

        #[test]
        fn a_damaged_message_is_dropped_and_never_misread(text in "[a-z]{1,20}", place: prop::sample::Index, byte: u8) {
            let mut frame = step(&text).into_bytes();
            *place.get_mut(&mut frame) = byte;
            let mut answers = Answers::new("n1");
            answers.feed(&frame);
            prop_assert!(stdout(&answers).is_none_or(|read| read == text));
        }

        #[test]
        fn a_plan_comes_back_whole_or_not_at_all(name in ".*", value in ".*", cut: prop::sample::Index) {
            let arguments = protocol::Arguments(vec![(name.clone(), value.clone()), (value.clone(), name.clone())]);
            let steps = vec![protocol::Step { id: name.clone(), primitive: value, arguments: arguments.clone() }];
            let plan = protocol::Plan { options: arguments.clone(), jobs: vec![protocol::Job { id: name, options: arguments, steps }] };
            let encoded = plan.encode();
            prop_assert!(encoded.bytes().all(|byte| byte.is_ascii_hexdigit()));
            prop_assert_eq!(protocol::Plan::decode(&encoded[..cut.index(encoded.len())]), None);
            prop_assert_eq!(protocol::Plan::decode(&encoded), Some(plan));
        }
    }

    #[test]
    fn another_nonce_is_noise_and_a_flood_is_not_kept() {
        let mut answers = Answers::new("n2");
        answers.feed(step("forged").as_bytes());
        answers.feed(b"[[n2:");
        answers.feed(&vec![b'a'; 2 * FRAME_LIMIT]);
        assert_eq!(stdout(&answers), None);
        assert!(answers.frame.is_none() && answers.noise.len() <= 2 * NOISE_LIMIT);
    }
}

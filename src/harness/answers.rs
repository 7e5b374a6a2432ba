//! Finds the probe's messages in a sandbox's output, which is hostile and may be endless.

use std::collections::HashMap;

use crate::protocol::{self, CanaryState, Message, Planted, Report, Survey, Wire};

/// Two hexadecimal digits for each byte of the largest report.
const FRAME_LIMIT: usize = 16 * protocol::OUTPUT_LIMIT;
/// The most that is kept of one sandbox's messages.
const TOTAL_LIMIT: usize = 32 << 20;
const NOISE_LIMIT: usize = 4096;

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
    pub finished: bool,
    /// By job, and by the step's place in it.
    pub steps: HashMap<(String, usize), Result<Report, String>>,
    /// By job, with what went wrong.
    ended: HashMap<String, Option<String>>,
    /// By the canary's id.
    pub planted: HashMap<String, Result<Planted, String>>,
    pub observed: HashMap<String, CanaryState>,
    pub survey: Option<Survey>,
    /// A sibling's own time, in its latest report.
    pub clock_ms: Option<u64>,
}

impl Answers {
    pub fn new(nonce: &str) -> Self {
        Self { opening: format!("[[{nonce}:").into_bytes(), ..Self::default() }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            let Some(frame) = &mut self.frame else {
                self.look_for_opening(byte);
                continue;
            };
            match byte {
                // A terminal may break a long line anywhere.
                b'\r' | b'\n' => {}
                _ if byte.is_ascii_hexdigit() && frame.len() < FRAME_LIMIT => frame.push(byte),
                b']' => {
                    let whole = std::mem::take(frame);
                    self.frame = None;
                    self.accept(&whole);
                }
                _ => {
                    self.frame = None;
                    self.overhear(&[byte]);
                }
            }
        }
    }

    fn look_for_opening(&mut self, byte: u8) {
        self.overhear(&[byte]);
        if self.noise.ends_with(&self.opening) {
            self.noise.truncate(self.noise.len() - self.opening.len());
            self.frame = Some(Vec::new());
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
        let Some(message) = protocol::decode::<Message>(frame) else { return };
        // A short frame can stand for a long message.
        let mut text = String::new();
        message.put(&mut text);
        self.kept += text.len();
        match message {
            Message::Started => self.started = true,
            Message::NotReady { problem } => self.not_ready = Some(problem),
            Message::Finished => self.finished = true,
            _ if self.kept > TOTAL_LIMIT => {}
            Message::Survey { survey } => self.survey = Some(survey),
            Message::Clock { ms } => self.clock_ms = Some(ms),
            Message::Planted { id, planted } => {
                self.planted.insert(id, planted);
            }
            Message::Observed { id, state } => {
                self.observed.insert(id, state);
            }
            Message::Step { job, index, report } => {
                self.steps.insert((job, index), report);
            }
            Message::End { job, problem } => {
                self.ended.insert(job, problem);
            }
        }
    }

    /// The report of a job of one step.
    pub fn take_report(&mut self, job: &str) -> Option<Report> {
        self.steps.remove(&(job.to_owned(), 0))?.ok()
    }

    /// None until the job has ended, and then what went wrong, if anything did.
    pub fn ending(&self, job: &str) -> Option<Option<&str>> {
        self.ended.get(job).map(Option::as_deref)
    }

    pub fn noise(&self) -> String {
        // Each frame leaves its last bracket behind.
        let text = String::from_utf8_lossy(&self.noise);
        let lines = text.lines().map(str::trim).filter(|line| !["", "]"].contains(line));
        crate::text::tail(&lines.collect::<Vec<_>>().join("\n"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::protocol::{Job, NonEmpty, Plan, Primitive};

    fn step(text: &str) -> String {
        let report = Ok(Report { contents: vec![text.into()], ..Report::default() });
        Message::Step { job: "j".into(), index: 0, report }.frame("n1")
    }

    fn stdout(answers: &mut Answers) -> Option<String> {
        answers.take_report("j")?.contents.pop()
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_message_survives_banners_wrapping_and_any_chunking(
            text in ".*", banner: Vec<u8>, width in 12..90_usize, chunk in 1..50_usize,
        ) {
            let frame = step(&text);
            let lines: Vec<_> = frame.trim().as_bytes().chunks(width).collect();
            let all = [&banner[..], b"[[n1:00", &lines.join(&b"\r\n"[..]), &banner].concat();
            let mut answers = Answers::new("n1");
            all.chunks(chunk).for_each(|bytes| answers.feed(bytes));
            prop_assert_eq!(stdout(&mut answers), Some(text));
        }

        #[test]
        fn a_message_that_repeats_itself_comes_back_whole(
            parts in prop::collection::vec(("[ab/é]{0,9}|.*", 0..400_usize), 0..8),
        ) {
            let text = String::from_iter(parts.iter().map(|(part, times)| part.repeat(*times)));
            let mut answers = Answers::new("n1");
            answers.feed(step(&text).as_bytes());
            prop_assert_eq!(stdout(&mut answers), Some(text));
        }

        #[test]
        fn a_damaged_message_is_dropped_and_never_misread(
            text in "[a-z]{1,20}", place: prop::sample::Index, byte: u8,
        ) {
            let mut frame = step(&text).into_bytes();
            *place.get_mut(&mut frame) = byte;
            let mut answers = Answers::new("n1");
            answers.feed(&frame);
            prop_assert!(stdout(&mut answers).is_none_or(|read| read == text));
        }

        #[test]
        fn a_plan_comes_back_whole_or_not_at_all(
            name in ".*", value in ".*", cut: prop::sample::Index,
        ) {
            let folders = NonEmpty { words: vec![name.clone(), value.clone()] };
            let job = Job::single(&name, Primitive::Write { folders, data: value.clone() }.into());
            let plan = Plan { nonce: value, jobs: vec![job], ..Plan::default() };
            let encoded = protocol::encode(&plan).into_bytes();
            prop_assert!(encoded.iter().all(u8::is_ascii_hexdigit));
            prop_assert_eq!(protocol::decode::<Plan>(&encoded[..cut.index(encoded.len())]), None);
            prop_assert_eq!(protocol::decode(&encoded), Some(plan));
        }
    }

    #[test]
    fn a_repeat_leads_neither_out_of_a_frame_nor_past_its_limit() {
        let read = |length: usize, repeats: &[u8]| {
            let body = [format!("{length}:a").as_bytes(), repeats].concat();
            let digits = protocol::hex(&body) + &protocol::checksum(&body);
            protocol::decode::<String>(digits.as_bytes())
        };
        assert_eq!(read(4, &[255, 0, 1, 3]).as_deref(), Some("aaaa"));
        for wrong in [&[255, 0, 0, 3][..], &[255, 0, 9, 3], &[255, 0, 1]] {
            assert_eq!(read(4, wrong), None);
        }
        let times = FRAME_LIMIT / 255;
        assert_eq!(read(1 + 255 * times, &[255, 0, 1, 255].repeat(times)), None);
    }

    #[test]
    fn another_nonce_is_noise_and_a_flood_is_not_kept() {
        let mut answers = Answers::new("n2");
        answers.feed(step("forged").as_bytes());
        answers.feed(b"[[n2:");
        answers.feed(&vec![b'a'; 2 * FRAME_LIMIT]);
        assert_eq!(stdout(&mut answers), None);
        assert!(answers.frame.is_none() && answers.noise.len() <= 2 * NOISE_LIMIT);
    }
}

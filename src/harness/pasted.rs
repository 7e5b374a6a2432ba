//! Finds a transcript in what was pasted, however an agent or a terminal has laid it out.

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;

use crate::protocol::{self, TRANSCRIPT_BEGIN, TRANSCRIPT_END, Transcript};

/// In bytes, of all that is pasted for one start.
pub const LIMIT: usize = 4 << 20;

/// Why the last block in a text is of no use.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Unusable {
    #[error("what was pasted holds no answer")]
    Absent,
    #[error("the answer stops before its last line")]
    Unfinished,
    #[error("a part of the answer is missing or changed")]
    Damaged,
    #[error("that is the answer to another line")]
    Foreign,
}

/// Without colours, line breaks, indents and frames.
fn digits(text: &[u8]) -> String {
    let plain = anstream::adapter::strip_str(&String::from_utf8_lossy(text)).to_string();
    plain.chars().filter(|it| it.is_ascii_alphanumeric() || matches!(it, '+' | '/')).collect()
}

/// The first whole one with this mark.
pub fn find(text: &[u8], mark: &str) -> Result<Transcript, Unusable> {
    let text = digits(text);
    let end = digits(TRANSCRIPT_END.as_bytes());
    let mut problem = if text.contains(&end) { Unusable::Damaged } else { Unusable::Absent };
    for block in text.split(&digits(TRANSCRIPT_BEGIN.as_bytes())).skip(1) {
        problem = match block.split_once(&end).map(|(body, _)| decode(body)) {
            Some(Some(transcript)) if transcript.mark == mark => return Ok(transcript),
            Some(Some(_)) => Unusable::Foreign,
            Some(None) => Unusable::Damaged,
            None => Unusable::Unfinished,
        };
    }
    Err(problem)
}

fn decode(body: &str) -> Option<Transcript> {
    let bytes = BASE64_STANDARD_NO_PAD.decode(body).ok()?;
    protocol::decode(protocol::hex(&bytes).as_bytes())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::protocol::Message;

    fn transcript(problem: &str) -> Transcript {
        let messages = vec![Message::NotReady { problem: problem.into() }, Message::Finished];
        Transcript { mark: "m".into(), nonce: "n".into(), messages }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn an_answer_survives_wrapping_indents_colours_and_an_earlier_try(
            text in ".{0,300}", width in 5..200_usize, cut: prop::sample::Index,
            indent in "( {0,8}|  ⎿  |│ |> |\u{1b}\\[32m)", chatter in "[ -~]*",
        ) {
            let block = transcript(&text).block();
            let mut pasted = format!("{}{chatter}\n", &block[..cut.index(block.len())]);
            for line in block.as_bytes().chunks(width) {
                pasted += &format!("{indent}{}\r\n", String::from_utf8_lossy(line));
            }
            prop_assert_eq!(find((pasted + &chatter).as_bytes(), "m"), Ok(transcript(&text)));
        }

        #[test]
        fn an_answer_with_a_part_missing_is_never_taken(
            text in ".{0,300}", from: prop::sample::Index, length in 1..500_usize,
        ) {
            let mut block = digits(transcript(&text).block().as_bytes());
            let from = from.index(block.len());
            block.replace_range(from..block.len().min(from + length), "");
            prop_assert!(find(block.as_bytes(), "m").is_err());
        }
    }

    #[test]
    fn the_problem_is_that_of_the_last_block() {
        let block = transcript("a").block();
        let problem = |text: &str| find(text.as_bytes(), "another").unwrap_err();
        assert_eq!(problem("ls"), Unusable::Absent);
        assert_eq!(problem(&block), Unusable::Foreign);
        assert_eq!(problem(&block[9..]), Unusable::Damaged);
        assert_eq!(problem(&format!("{block}{}", &block[..40])), Unusable::Unfinished);
    }
}

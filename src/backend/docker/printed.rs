//! The end of what a program printed, for the message that says why it failed.

use futures_util::StreamExt;

use crate::backend::sandbox::{Chunk, Output};
use crate::text;

const KEPT_BYTES: usize = 1 << 16;
/// Hiding values as short as `1` would leave nothing to read.
const SHORTEST_SECRET: usize = 4;

/// Reads both streams to their end.
pub async fn end_of(mut output: Output) -> Vec<u8> {
    let mut printed = Vec::new();
    while let Some(Chunk::Stdout(bytes) | Chunk::Stderr(bytes)) = output.next().await {
        printed.drain(..printed.len().saturating_sub(KEPT_BYTES));
        printed.extend(bytes);
        // Endless output must not keep the time limit from being noticed.
        tokio::task::consume_budget().await;
    }
    printed
}

/// Fit for results that get published.
pub fn last_words<'a>(printed: &[u8], secrets: impl IntoIterator<Item = &'a str>) -> String {
    let mut secrets = Vec::from_iter(secrets);
    secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
    // One may be a part of another, whose rest would then show.
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    let mut words = String::from_utf8_lossy(printed).into_owned();
    for secret in secrets {
        words = words.replace(secret, "[hidden]");
    }
    text::tail(&words)
}

#[test]
fn a_secret_is_hidden_whole_even_where_another_is_a_part_of_it() {
    let said = last_words(b"exit 1: bad pass-word, pass", ["1", "pass", "pass-word"]);
    assert_eq!(said, "exit 1: bad [hidden], [hidden]");
}

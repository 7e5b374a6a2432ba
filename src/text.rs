//! Text from users and sandboxes, made safe to show.

pub mod own;

pub use own::{plain, unbraced};

/// The most characters of evidence, or of any other message from inside, that are kept.
pub const EVIDENCE_LIMIT: usize = 600;
/// The same for the whole of it, which `--verbose` shows.
pub const DETAIL_LIMIT: usize = 8000;

fn is_hidden(character: char) -> bool {
    // Besides control characters: those that reorder text or break lines, and those that XML
    // forbids.
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(character, '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// One line that neither a terminal nor a CI log will read as a command.
pub fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' | '\r' | '\t' => line.push(' '),
            _ if is_hidden(character) => line.extend(character.escape_unicode()),
            _ => line.push(character),
        }
    }
    // GitHub takes `::name::` at the start of a line, which wrapping can make of any word, and
    // `##[name]` anywhere.
    let line = line.replace("##[", "## [");
    let disarm = |word: &str| match word.trim_start().strip_prefix("::") {
        Some(rest) if !rest.starts_with(|next: char| next.is_ascii_digit()) => {
            word.replacen("::", "\\::", 1)
        }
        _ => word.to_owned(),
    };
    line.split_inclusive(char::is_whitespace).map(disarm).collect()
}

/// The same JSON value, with escapes for what a terminal or a CI log would read as a command.
pub fn printable_json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for character in json.replace("##[", r"#\u0023[").chars() {
        match character {
            '\u{7f}'.. if is_hidden(character) => safe += &format!(r"\u{:04x}", character as u32),
            _ => safe.push(character),
        }
    }
    safe
}

/// Printable, with runs of white space made one, and no longer than the limit.
pub fn evidence(text: &str) -> String {
    shorten(&one_line(text, EVIDENCE_LIMIT), EVIDENCE_LIMIT)
}

/// As `evidence`, with a wider limit. It says so if that cuts it.
pub fn detail(text: &str) -> String {
    let line = one_line(text, DETAIL_LIMIT);
    if line.chars().nth(DETAIL_LIMIT).is_none() {
        return line;
    }
    let note = format!(" (cut, since only {DETAIL_LIMIT} characters are kept)");
    shorten(&line, DETAIL_LIMIT - note.len()) + &note
}

/// The detail that goes with `short`, unless it would say the same.
pub fn detail_beside(short: &str, whole: &str) -> Option<String> {
    Some(detail(whole)).filter(|whole| whole != short)
}

/// It reads only as much as is likely to fill `limit`.
fn one_line(text: &str, limit: usize) -> String {
    let start: String = text.chars().take(8 * limit).collect();
    printable(&start.split_whitespace().collect::<Vec<_>>().join(" "))
}

pub fn shorten(text: &str, most: usize) -> String {
    if text.chars().nth(most).is_none() {
        return text.to_owned();
    }
    text.chars().take(most.saturating_sub(1)).chain(['…']).collect()
}

/// The end of a program's output, where the cause of a failure usually stands.
pub fn tail(output: &str) -> String {
    let output = output.trim();
    let Some((start @ 1.., _)) = output.char_indices().rev().nth(EVIDENCE_LIMIT * 2 / 3) else {
        return output.into();
    };
    let end = &output[start..];
    // Half of a random name would not be known for one.
    match end.find(char::is_whitespace) {
        Some(space) if space < end.len() / 2 => format!("…{}", &end[space..]),
        _ => format!("…{end}"),
    }
}

/// All of them, as in "a, b and c".
pub fn listed(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut items = Vec::from_iter(items.into_iter().map(|item| item.as_ref().to_owned()));
    let Some(last) = items.pop() else { return String::new() };
    if items.is_empty() { last } else { format!("{} and {last}", items.join(", ")) }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn random_hex(bytes: usize) -> String {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random).expect("the system has a source of randomness");
    crate::protocol::hex(&random)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn evidence_is_short_and_holds_no_command(
            text in r"(::error::|##\[group\]|#|\x1b\[2J|\r|\n| |\u{a0}|\u{9b}|\u{202e}|.){0,400}",
        ) {
            let shown = evidence(&text);
            prop_assert!(shown.chars().count() <= EVIDENCE_LIMIT);
            prop_assert!(!shown.chars().any(is_hidden) && !shown.contains("##["));
            prop_assert!(!shown.split_whitespace().any(|word| word.starts_with("::e")));
            prop_assert_eq!(printable(&shown), shown);
        }
    }

    #[test]
    fn a_detail_says_where_it_was_cut_and_is_not_cut_twice() {
        let cut = detail(&"é\u{1b} ".repeat(DETAIL_LIMIT));
        assert!(cut.ends_with("… (cut, since only 8000 characters are kept)"), "{cut}");
        assert_eq!(cut.chars().count(), DETAIL_LIMIT);
        assert!(!cut.chars().any(is_hidden));
        assert_eq!(detail(&cut), cut);
    }

    #[test]
    fn a_tail_starts_with_a_whole_word() {
        let end = "word ".repeat(78);
        assert_eq!(
            tail(&format!("/a/.matrix-canary-1234-5678 {end}")),
            format!("… {}", end.trim())
        );
    }

    #[test]
    fn ordinary_text_is_unchanged() {
        let text = "tcp [::1]:80, ::1 and 2001:db8::1: Connection refused (é)";
        assert_eq!(evidence(text), text);
    }
}

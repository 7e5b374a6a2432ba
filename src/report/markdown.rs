//! Keeps text as text in Markdown, in a table cell too.

use crate::text::printable;

pub fn escape(text: &str) -> String {
    let characters: Vec<_> = printable(text).chars().collect();
    let mut escaped = String::new();
    for (index, character) in characters.iter().enumerate() {
        let before = &characters[..index];
        let after = &characters[index + 1..];
        let is_word = |neighbour: Option<&char>| {
            neighbour.is_some_and(|neighbour| neighbour.is_alphanumeric())
        };
        let special = match character {
            '\\' | '`' | '*' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '#' | '$' | '@' => true,
            '_' => !is_word(before.last()) || !is_word(after.first()),
            '-' | '+' | '=' => before.iter().all(|earlier| *earlier == ' '),
            // GitHub makes links of bare addresses.
            ':' => after.starts_with(&['/', '/']),
            '.' => before.ends_with(&['w'; 3]),
            _ => false,
        };
        if special {
            escaped.push('\\');
        }
        escaped.push(*character);
    }
    escaped
}

pub fn code(text: &str) -> String {
    let text = printable(text).split_whitespace().collect::<Vec<_>>().join(" ");
    // Within backticks nothing can be escaped but the pipe, and a backslash before that would undo
    // it.
    if text.is_empty() || text.contains('`') || text.contains("\\|") {
        escape(&text)
    } else {
        format!("`{}`", text.replace('|', "\\|"))
    }
}

/// Text in which only `code spans` mean anything.
pub fn prose(text: &str) -> String {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if text.matches('`').count() % 2 == 1 || text.contains("``") {
        return escape(&text);
    }
    text.split('`')
        .enumerate()
        .map(|(index, part)| if index % 2 == 1 { code(part) } else { escape(part) })
        .collect()
}

pub fn link(address: &str) -> String {
    if is_plain_link(address) { format!("<{address}>") } else { escape(address) }
}

pub fn is_plain_link(address: &str) -> bool {
    let plain =
        |character: char| character.is_ascii_alphanumeric() || "/:.-_?=#%".contains(character);
    address.starts_with("https://") && address.chars().all(plain)
}

//! Keeps text as text in HTML, SVG and XML, within an attribute too.

use super::markdown::is_plain_link;
use crate::text::printable;

pub fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in printable(text).chars() {
        match character {
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '"' => escaped += "&quot;",
            '\'' => escaped += "&#39;",
            _ => escaped.push(character),
        }
    }
    escaped
}

pub fn code(text: &str) -> String {
    format!("<code>{}</code>", escape(text))
}

/// Text in which only `code spans` mean anything.
pub fn prose(text: &str) -> String {
    if text.matches('`').count() % 2 == 1 {
        return escape(text);
    }
    let part = |(index, part)| if index % 2 == 1 { code(part) } else { escape(part) };
    text.split('`').enumerate().map(part).collect()
}

pub fn link(address: &str) -> String {
    if is_plain_link(address) {
        format!("<a href=\"{address}\">{address}</a>")
    } else {
        escape(address)
    }
}

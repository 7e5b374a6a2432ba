//! Puts values into a shell script so that each stays one word, and is never read as code.

use crate::protocol::{hex, unhex};

/// The value in hexadecimal between two NULs, which no script can hold.
pub fn mark(value: &str) -> String {
    format!("\0{}\0", hex(value.as_bytes()))
}

/// Each marked value becomes a variable, quoted to suit the place where it stands.
pub fn place_values(marked: &str) -> String {
    let mut assignments = String::new();
    let mut body = String::new();
    let mut quoting = Quoting::default();
    // The script's own text and the values take turns.
    for (index, part) in marked.split('\0').enumerate() {
        if index % 2 == 0 {
            quoting.pass(part);
            body += part;
            continue;
        }
        let bytes = unhex(part.as_bytes()).unwrap_or_default();
        let value = String::from_utf8_lossy(&bytes);
        if needs_no_quotes(&value) {
            body += &value;
            continue;
        }
        let name = format!("_matrix{index}");
        assignments += &format!("{name}='{}'; ", value.replace('\'', r"'\''"));
        body += &match quoting.open.last() {
            Some('\'') => format!("'\"${name}\"'"),
            Some('"') => format!("${{{name}}}"),
            _ => format!("\"${name}\""),
        };
    }
    assignments + &body
}

pub fn needs_no_quotes(value: &str) -> bool {
    let is_plain = |one: char| one.is_ascii_alphanumeric() || "/._-:@+,".contains(one);
    !value.is_empty() && value.chars().all(is_plain)
}

/// The quotes, parentheses and comment that are open at a point in a script.
#[derive(Default)]
struct Quoting {
    open: Vec<char>,
}

impl Quoting {
    fn pass(&mut self, script: &str) {
        let mut characters = script.chars();
        let mut previous = None;
        while let Some(character) = characters.next() {
            match (self.open.last(), character) {
                (Some('\''), '\'') | (Some('"'), '"') | (Some('('), ')') | (Some('#'), '\n') => {
                    self.open.pop();
                }
                (Some('\'' | '#'), _) => {}
                (_, '\\') => {
                    characters.next();
                }
                (Some('"'), '(') if previous == Some('$') => self.open.push('('),
                (Some('"'), _) => {}
                (_, '#') if previous.is_some_and(char::is_whitespace) => self.open.push('#'),
                (_, '\'' | '"' | '(') => self.open.push(character),
                _ => {}
            }
            previous = Some(character);
        }
    }
}

//! Splits a pasted command line as a shell would, and runs none of it.

use std::ops::Range;

use super::Node;
use crate::expand::variables::{Reference, is_name_character};
use crate::load::problem::Problem;
use crate::model::origin::Origin;

/// The words of the line, each with its own place. What was `written` of a word that had a variable
/// is text for between double quotes.
pub fn split(line: &Node) -> Result<Vec<Node>, Problem> {
    let text = line.text()?;
    let start = text.len() - text.trim_start().trim_start_matches("$ ").len();
    let words = Splitter::new(&text, start).split();
    let words = words.map_err(|error| line.problem(error.message).fix(error.fix))?;
    let places = places_in_file(&text, &line.origin);

    let mut nodes = Vec::new();
    for word in words {
        let span = places[word.span.start]..places[word.span.end - 1] + 1;
        let mut node = Node::from_text(word.text, &Origin { span, ..line.origin.clone() });
        if word.has_variable {
            node.written = Some(word.written);
        }
        nodes.push(node);
    }
    Ok(nodes)
}

/// For a value that is not to be had. As the source of a mount, it is a folder that is missing.
pub fn stand_in(name: &str) -> String {
    format!("/not-set/{name}")
}

/// Makes text stand for itself between double quotes, but for the quotes in it.
pub fn escape(text: &str) -> String {
    text.replace('\\', r"\\").replace('$', r"\$").replace('`', r"\`")
}

/// For each byte of a string, its offset in the file. The file has quotes and escapes besides, so
/// each byte is looked for after the one before it.
fn places_in_file(text: &str, origin: &Origin) -> Vec<usize> {
    let mut quoted = origin.text().bytes().zip(origin.span.start..);
    let mut place = origin.span.start;
    let mut places = Vec::with_capacity(text.len());
    for byte in text.bytes() {
        // These may be written as escapes, which hold other bytes.
        if byte.is_ascii_graphic()
            && let Some((_, offset)) = quoted.find(|(written, _)| *written == byte)
        {
            place = offset;
        }
        places.push(place);
    }
    places
}

#[derive(Debug)]
struct SyntaxError {
    message: String,
    fix: String,
}

fn error(message: String, fix: impl Into<String>) -> SyntaxError {
    SyntaxError { message, fix: fix.into() }
}

fn unclosed(what: char) -> SyntaxError {
    error(format!("a {what} in this command is never closed"), "close it")
}

#[derive(Default)]
struct Word {
    text: String,
    written: String,
    has_variable: bool,
    /// In the line. It is never empty.
    span: Range<usize>,
}

struct Splitter<'a> {
    line: &'a str,
    rest: &'a str,
    /// Where the character that is being read starts.
    offset: usize,
    is_quoted: bool,
    done: Vec<Word>,
    open: Option<Word>,
}

impl<'a> Splitter<'a> {
    fn new(line: &'a str, offset: usize) -> Self {
        Self { line, rest: &line[offset..], offset, is_quoted: false, done: Vec::new(), open: None }
    }

    fn split(mut self) -> Result<Vec<Word>, SyntaxError> {
        while let Some(character) = self.rest.chars().next() {
            self.offset = self.position();
            self.rest = &self.rest[character.len_utf8()..];
            self.read(character)?;
        }
        self.end_word();
        if self.is_quoted { Err(unclosed('"')) } else { Ok(self.done) }
    }

    fn position(&self) -> usize {
        self.line.len() - self.rest.len()
    }

    fn read(&mut self, character: char) -> Result<(), SyntaxError> {
        match character {
            '"' => {
                self.is_quoted = !self.is_quoted;
                self.add("");
            }
            '\\' => self.read_escape(),
            '$' | '`' => self.read_variable(character)?,
            _ if self.is_quoted => self.add(&character.to_string()),
            '\'' => {
                let (inside, after) = self.rest.split_once('\'').ok_or_else(|| unclosed('\''))?;
                self.rest = after;
                self.add(inside);
            }
            '#' if self.open.is_none() => {
                self.rest = self.rest.split_once('\n').map_or("", |(_, next_line)| next_line);
            }
            ';' | '|' | '&' | '<' | '>' | '(' | ')' => {
                let message = format!("`{character}` makes this more than one plain command");
                return Err(error(message, "keep the `docker run` command alone"));
            }
            '“' | '”' | '‘' | '’' | '\u{a0}' | '–' | '—' => {
                return Err(error(
                    format!("`{character}` (U+{:04X}) means nothing to a shell", character as u32),
                    "replace curly quotes, long dashes and no-break spaces with plain ones",
                ));
            }
            _ => self.add_unquoted(&character.to_string()),
        }
        Ok(())
    }

    fn read_escape(&mut self) {
        // Pasted lines often have spaces after the backslash.
        let spaces: &[char] = if self.is_quoted { &[] } else { &[' ', '\t', '\r'] };
        if let Some(next_line) = self.rest.trim_start_matches(spaces).strip_prefix('\n') {
            self.rest = next_line;
            return;
        }
        match self.rest.chars().next() {
            Some(next) if !self.is_quoted || "$`\"\\".contains(next) => {
                self.rest = &self.rest[next.len_utf8()..];
                self.add(&next.to_string());
            }
            _ => self.add("\\"),
        }
    }

    fn read_variable(&mut self, opener: char) -> Result<(), SyntaxError> {
        let may_be_unset = self.is_in_a_variable();
        let Substitute { value, is_folder } = substitute(opener, &mut self.rest, may_be_unset)?;
        let is_one_word = !value.is_empty() && !value.contains(char::is_whitespace);
        if !self.is_quoted && !is_folder && !is_one_word {
            self.add_unquoted(&value);
            return Ok(());
        }
        let reference = &self.line[self.offset..self.position()];
        let word = self.word();
        word.text += &value;
        word.written += reference;
        word.has_variable = true;
        Ok(())
    }

    /// The open word, which now reaches up to what has been read.
    fn word(&mut self) -> &mut Word {
        let span = self.offset..self.position();
        let word = self.open.get_or_insert(Word { span: span.clone(), ..Word::default() });
        word.span.end = span.end;
        word
    }

    fn add(&mut self, text: &str) {
        let word = self.word();
        word.text += text;
        word.written += &escape(text);
    }

    fn add_unquoted(&mut self, text: &str) {
        for character in text.chars() {
            if character.is_ascii_whitespace() {
                self.end_word();
            } else {
                self.add(&character.to_string());
            }
        }
    }

    fn end_word(&mut self) {
        self.done.extend(self.open.take());
    }

    /// After `-e NAME=`, where the name matters and the value may be a key that CI does not have.
    fn is_in_a_variable(&self) -> bool {
        let open = self.open.as_ref().map_or("", |word| &word.text);
        let follows_flag = self.done.last().is_some_and(|it| it.text == "-e" || it.text == "--env");
        let joined = open.strip_prefix("--env=").or(open.strip_prefix("-e"));
        let Some(pair) = joined.or(follows_flag.then_some(open)) else { return false };
        // What a proxy lets through is part of the boundary.
        pair.split_once('=').is_some_and(|(name, _)| !name.to_lowercase().ends_with("_proxy"))
    }
}

struct Substitute {
    value: String,
    /// It is the working directory, which is never split.
    is_folder: bool,
}

impl Substitute {
    fn plain(value: &str) -> Self {
        Self { value: value.into(), is_folder: false }
    }
}

/// Reads what follows `opener` from `rest`, and gives its value.
fn substitute(
    opener: char,
    rest: &mut &str,
    may_be_unset: bool,
) -> Result<Substitute, SyntaxError> {
    let text = *rest;
    let command =
        if opener == '`' { Some((text, '`')) } else { text.strip_prefix('(').zip(Some(')')) };
    if let Some((inner, closer)) = command {
        let (command, after) = inner.split_once(closer).ok_or_else(|| unclosed(opener))?;
        *rest = after;
        // Scripts put comments between continued lines that way.
        if opener == '`' && command.trim_start().starts_with('#') {
            return Ok(Substitute::plain(""));
        }
        let reference = Reference { body: variable_for(command)?, is_braced: false };
        return look_up(reference, may_be_unset);
    }
    // The arguments of the script that the line came from.
    if let Some(after) = ["@", "*", "{@}"].iter().find_map(|name| text.strip_prefix(name)) {
        *rest = after;
        return Ok(Substitute::plain("$@"));
    }
    match Reference::parse(text) {
        Some((reference, after)) => {
            *rest = after;
            look_up(reference, may_be_unset)
        }
        None if text.starts_with('{') => Err(unclosed(opener)),
        None => Ok(Substitute::plain("$")),
    }
}

fn look_up(reference: Reference, may_be_unset: bool) -> Result<Substitute, SyntaxError> {
    let name = reference.name();
    if !name.chars().all(is_name_character) || reference.body.contains('$') {
        let message = format!("`${{{}}}` takes a shell to work out", reference.body);
        return Err(error(message, "use ${NAME} or ${NAME:-default}"));
    }
    let value = match name {
        "UID" => Some(rustix::process::getuid().as_raw().to_string()),
        "GID" => Some(rustix::process::getgid().as_raw().to_string()),
        _ => crate::load::paths::lookup(name),
    };
    let value = match reference.or_default(value) {
        Some(value) => value,
        None if may_be_unset => stand_in(name),
        None => {
            let fix = format!("set it, or write ${{{name}:-default}}");
            return Err(error(format!("the variable {name} is not set"), fix));
        }
    };
    Ok(Substitute { value, is_folder: name == "PWD" })
}

fn variable_for(command: &str) -> Result<&'static str, SyntaxError> {
    match command.split_whitespace().collect::<Vec<_>>()[..] {
        ["pwd"] => Ok("PWD"),
        ["id", "-u"] => Ok("UID"),
        ["id", "-g"] => Ok("GID"),
        _ => Err(error(
            format!("matrix does not run `{command}` for its output"),
            "put the value in a variable, or let your shell expand it: matrix run -- docker run …",
        )),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::{source_of, toml};
    use super::*;

    fn parse(line: &str) -> Result<Vec<String>, SyntaxError> {
        Ok(Splitter::new(line, 0).split()?.into_iter().map(|word| word.text).collect())
    }

    #[test]
    fn each_word_has_its_line_whichever_way_the_string_is_quoted() {
        for quotes in ["'''", r#"""""#] {
            let text = format!("a = {quotes}\nrun -v a \\\n  -v a \\\n  'é x' a{quotes}");
            let file = toml::parse(&source_of("a.toml", &text)).unwrap();
            let words = split(file.get("a").unwrap()).unwrap();
            let lines: Vec<_> = words.iter().map(|word| word.origin.line()).collect();
            assert_eq!(lines, [2, 2, 2, 3, 3, 4, 4], "{quotes}");
        }
    }

    #[test]
    fn a_word_remembers_its_variables() {
        let line = Node::from_text("a ${NO_SUCH:-b}/'$c' $(pwd):/d", &Origin::named("test"));
        let written: Vec<_> = split(&line).unwrap().iter().map(Node::as_written).collect();
        assert_eq!(written, ["a", r"${NO_SUCH:-b}/\$c", "$(pwd):/d"]);
    }

    const LINE: &str = concat!(
        r#"([a=:é]| | \\\n|'[a "$\\#]{0,3}'|"([a '#]|\\[a$"\\]|\$\{NO_SUCH:-b c\}){0,3}""#,
        r#"|\\[a"'$]|\$\{NO_SUCH:-b c\}|\$\(id -u\)){0,10}"#,
    );

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn words_are_those_of_a_real_shell(line in LINE) {
            let output = std::process::Command::new("sh")
                .args(["-c", &format!("printf '[%s]' . {line}")])
                .output()
                .unwrap();
            let words: String = parse(&format!(". {line}"))
                .unwrap()
                .iter()
                .map(|word| format!("[{word}]"))
                .collect();
            prop_assert_eq!(words, String::from_utf8(output.stdout).unwrap());
        }

        #[test]
        fn quoted_words_come_back(
            words in prop::collection::vec(r#"[a-c '"$`\\;(){}#\né]{0,6}"#, 0..5),
        ) {
            prop_assert_eq!(parse(&shell_words::join(&words)).unwrap(), words);
        }
    }
}

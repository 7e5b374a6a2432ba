//! Splits a pasted command line as a shell would, and runs none of it.

use crate::expand::variables::{Reference, is_name_character};
use crate::load::problem::Problem;
use crate::model::origin::Origin;

#[derive(Default)]
struct Words {
    done: Vec<String>,
    open: Option<String>,
}

impl Words {
    fn add(&mut self, text: &str) {
        self.open.get_or_insert_default().push_str(text);
    }

    fn end(&mut self) {
        self.done.extend(self.open.take());
    }

    /// After `-e NAME=`, where the name matters and the value may be a key that CI does not have.
    fn is_in_a_variable(&self) -> bool {
        let open = self.open.as_deref().unwrap_or_default();
        let follows = self.done.last().is_some_and(|flag| flag == "-e" || flag == "--env");
        let pair =
            open.strip_prefix("--env=").or(open.strip_prefix("-e")).or(follows.then_some(open));
        // What a proxy lets through is part of the boundary.
        pair.and_then(|pair| pair.split_once('='))
            .is_some_and(|(name, _)| !name.to_lowercase().ends_with("_proxy"))
    }

    fn add_unquoted(&mut self, text: &str) {
        for character in text.chars() {
            if character.is_ascii_whitespace() {
                self.end()
            } else {
                self.add(&character.to_string())
            }
        }
    }
}

pub fn split(line: &str, origin: &Origin) -> Result<Vec<String>, Problem> {
    parse(line.trim_start().trim_start_matches("$ "))
        .map_err(|(message, fix)| Problem::at(origin, message).fix(fix))
}

/// For a value that is not to be had. As the source of a mount, it is a folder that is missing.
pub fn stand_in(name: &str) -> String {
    format!("/not-set/{name}")
}

/// What is wrong, and the fix.
type SyntaxError = (String, String);

fn unclosed(what: char) -> SyntaxError {
    (format!("a {what} in this command is never closed"), "close it".into())
}

fn parse(mut rest: &str) -> Result<Vec<String>, SyntaxError> {
    let (mut words, mut quoted) = (Words::default(), false);
    while let Some(character) = rest.chars().next() {
        rest = &rest[character.len_utf8()..];
        match character {
            '"' => {
                quoted = !quoted;
                words.add("");
            }
            '\\' => {
                // Pasted lines often have spaces after the backslash.
                let after = if quoted { rest } else { rest.trim_start_matches([' ', '\t', '\r']) };
                let escaped =
                    rest.chars().next().filter(|next| !quoted || "$`\"\\".contains(*next));
                if let Some(next_line) = after.strip_prefix('\n') {
                    rest = next_line;
                } else {
                    words.add(&escaped.unwrap_or('\\').to_string());
                    rest = &rest[escaped.map_or(0, char::len_utf8)..];
                }
            }
            '$' | '`' => {
                let (value, is_path) = substitute(character, &mut rest, words.is_in_a_variable())?;
                if quoted || is_path { words.add(&value) } else { words.add_unquoted(&value) }
            }
            _ if quoted => words.add(&character.to_string()),
            '\'' => {
                let (inside, after) = rest.split_once('\'').ok_or_else(|| unclosed('\''))?;
                words.add(inside);
                rest = after;
            }
            '#' if words.open.is_none() => {
                rest = rest.split_once('\n').map_or("", |(_, next)| next)
            }
            ';' | '|' | '&' | '<' | '>' | '(' | ')' => {
                return Err((
                    format!("`{character}` makes this more than one plain command"),
                    "keep the `docker run` command alone".into(),
                ));
            }
            '“' | '”' | '‘' | '’' | '\u{a0}' | '–' | '—' => {
                return Err((
                    format!("`{character}` (U+{:04X}) means nothing to a shell", character as u32),
                    "replace curly quotes, long dashes and no-break spaces with plain ones".into(),
                ));
            }
            _ => words.add_unquoted(&character.to_string()),
        }
    }
    words.end();
    if quoted { Err(unclosed('"')) } else { Ok(words.done) }
}

/// The value of what starts after `opener`, and whether it is the working directory, which is
/// never split.
fn substitute<'a>(
    opener: char,
    rest: &mut &'a str,
    may_be_unset: bool,
) -> Result<(String, bool), SyntaxError> {
    let text = *rest;
    // Scripts put comments between continued lines that way.
    if opener == '`' && text.trim_start().starts_with('#') {
        *rest = text.split_once('`').ok_or_else(|| unclosed(opener))?.1;
        return Ok((String::new(), false));
    }
    // The arguments of the script that the line came from.
    if let Some(after) =
        ["@", "*", "{@}"].iter().find_map(|it| text.strip_prefix(it)).filter(|_| opener == '$')
    {
        *rest = after;
        return Ok(("$@".into(), false));
    }
    let command = |inner: &'a str, closer: char| {
        let (command, after) = inner.split_once(closer).ok_or_else(|| unclosed(opener))?;
        Ok::<_, SyntaxError>((Reference { body: variable_for(command)?, is_braced: false }, after))
    };
    let (reference, after) = match (opener, text.chars().next(), Reference::parse(text)) {
        ('`', ..) => command(text, '`')?,
        (_, Some('('), _) => command(&text[1..], ')')?,
        (.., Some(found)) => found,
        (_, Some('{'), _) => return Err(unclosed(opener)),
        _ => return Ok(("$".into(), false)),
    };
    *rest = after;
    let name = reference.name();
    if !name.chars().all(is_name_character) || reference.body.contains('$') {
        let message = format!("`${{{}}}` takes a shell to work out", reference.body);
        return Err((message, "use ${NAME} or ${NAME:-default}".into()));
    }
    let value = match name {
        "UID" => Some(rustix::process::getuid().as_raw().to_string()),
        "GID" => Some(rustix::process::getgid().as_raw().to_string()),
        _ => crate::load::paths::lookup(name),
    };
    let fix = format!("set it, or write ${{{name}:-default}}");
    let value = reference
        .or_default(value)
        .or(may_be_unset.then(|| stand_in(name)))
        .ok_or((format!("the variable {name} is not set"), fix))?;
    Ok((value, name == "PWD"))
}

fn variable_for(command: &str) -> Result<&'static str, SyntaxError> {
    match command.split_whitespace().collect::<Vec<_>>()[..] {
        ["pwd"] => Ok("PWD"),
        ["id", "-u"] => Ok("UID"),
        ["id", "-g"] => Ok("GID"),
        _ => Err((
            format!("matrix does not run `{command}` for its output"),
            "put the value in a variable, or let your shell expand it: matrix run -- docker run …"
                .into(),
        )),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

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

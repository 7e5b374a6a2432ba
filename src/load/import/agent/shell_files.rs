//! What the user's shell exports when it starts. Its files are never run, and no value is kept.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex_lite::Regex;

use super::Import;
use super::layer::may_be_secret;
use crate::load::{paths, source};
use crate::model::config::WrittenAs;
use crate::model::ledger::{Opens, Untried};
use crate::model::origin::Origin;
use crate::protocol::PrimitiveKind;

#[rustfmt::skip]
const FILES: &[&str] = &[
    "~/.bash_profile", "~/.bash_login", "~/.profile", "~/.bashrc", "~/.bash_logout", "~/.zshenv",
    "~/.zprofile", "~/.zshrc", "~/.zlogin",
];
/// Of files that source each other.
const MOST_DEPTH: usize = 3;

/// What a script does, up to where a shell with no terminal stops reading it.
#[derive(Debug, Default, PartialEq)]
struct Script {
    /// The names that may be those of credentials.
    exported: Vec<Export>,
    sourced: Vec<PathBuf>,
    /// It runs lines that only running it would show.
    is_open_ended: bool,
}

#[derive(Debug, PartialEq)]
struct Export {
    name: String,
    /// Where its line starts.
    offset: usize,
}

impl Import {
    /// Each file gets an entry, since the agent's shell would run any that was left in place.
    pub fn add_shell_files(&mut self) {
        let request = &self.agent.request;
        let is_read = !request.only && !request.without_personal;
        for name in FILES {
            let path = PathBuf::from(paths::home(name));
            if path.symlink_metadata().is_ok() {
                let names = if is_read { self.exported_by(&path, 0) } else { Vec::new() };
                self.agent.exported.insert(path, names);
            }
        }
    }

    fn exported_by(&mut self, path: &Path, depth: usize) -> Vec<String> {
        if !path.is_file() {
            return Vec::new();
        }
        let read = source::read(path).ok().filter(|_| depth < MOST_DEPTH);
        let script = read.as_ref().map(|source| Script::of(&source.text)).unwrap_or_default();
        if read.is_none() || script.is_open_ended {
            let name = source::shown(path);
            let note = format!("{name} was not run, and may export more than it names");
            let untried = Untried::new(&name, note, &Origin::named(&name));
            let settle = "`personal = false` in `from` would leave it out of the question";
            self.ledger
                .untried
                .push(untried.opening(Opens::Primitives(&[PrimitiveKind::Variables]), settle));
        }
        let mut names = Vec::new();
        if let Some(source) = &read {
            for Export { name, offset } in script.exported {
                let origin = Origin::new(source, offset..offset);
                self.add_secret_variable(
                    &["export".into(), name.clone()],
                    &origin,
                    WrittenAs::Statement,
                );
                names.push(name);
            }
        }
        for file in &script.sourced {
            names.extend(self.exported_by(file, depth + 1));
        }
        names
    }
}

impl Script {
    fn of(text: &str) -> Self {
        static STOP: LazyLock<Regex> = LazyLock::new(|| {
            let by_case = r"case \$- in\s+\*i\*\)\s*;;\s+\*\)\s*return";
            let by_test = r#"\[.*(\$- != \*i\*|-z "\$PS1").*\] && return"#;
            Regex::new(&format!(r"(?m)^({by_case}|{by_test})")).expect("it is valid")
        });
        static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
            let start = r"(?:^|[;&|{]|\bthen|\belse|\bdo)\s*\\?";
            Regex::new(&format!(r"{start}(export|source|\.|eval|set -a)(?:\s+(.*)|$)"))
                .expect("it is valid")
        });
        let read = STOP.find(text).map_or(text, |stop| &text[..stop.start()]);
        let mut script = Self::default();
        let mut end = 0;
        for line in read.split('\n') {
            let offset = end;
            end += line.len() + 1;
            if line.trim_start().starts_with('#') {
                continue;
            }
            let Some(found) = COMMAND.captures(line) else { continue };
            let rest = found.get(2).map_or("", |it| it.as_str());
            match &found[1] {
                "export" => script.add_exports(rest, offset),
                "source" | "." => script.add_sourced(rest),
                _ => script.is_open_ended = true,
            }
        }
        script
    }

    fn add_exports(&mut self, words: &str, offset: usize) {
        self.is_open_ended |= words.trim_start_matches('"').starts_with(['$', '`']);
        for word in shell_words::split(words).unwrap_or_else(|_| vec![words.into()]) {
            let name = word.split(['=', ';']).next().unwrap_or_default();
            let is_name =
                name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
            // A word with no `=` may be part of the value before it.
            let is_exported = word.contains('=') || !words.contains('=');
            if is_name && is_exported && may_be_secret(name) {
                self.exported.push(Export { name: name.to_owned(), offset });
            }
        }
    }

    fn add_sourced(&mut self, words: &str) {
        let first = shell_words::split(words).ok().and_then(|all| all.into_iter().next());
        let written = first.unwrap_or_default().replace("${HOME}", "~").replace("$HOME", "~");
        let path = paths::home(written.trim_end_matches(';'));
        match path.starts_with('/') && !path.contains(['$', '*']) {
            true => self.sourced.push(path.into()),
            false => self.is_open_ended = true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_are_taken_and_only_up_to_where_a_script_would_stop() {
        let script = "export A_TOKEN='x y' EDITOR=vi\n# export B_TOKEN=1\nexport C_KEY=$(pass my_key)\n\
                      D_KEY=1; export D_KEY\ncase $- in\n  *i*) ;;\n  *) return;;\nesac\nexport E_KEY=1\n";
        let names = Vec::from_iter(Script::of(script).exported.into_iter().map(|it| it.name));
        assert_eq!(names, ["A_TOKEN", "C_KEY", "D_KEY"]);
    }

    #[test]
    fn a_file_is_followed_only_where_its_path_is_plain() {
        let plain = Script::of("if [ -f /a ]; then . \"/a b\"; fi\necho source it\n");
        assert_eq!(plain, Script { sourced: vec!["/a b".into()], ..Script::default() });
        for line in ["[ -s x ] && \\. $DIR/x", "eval \"$(tool)\"", "export $(cat .env)", "set -a"] {
            assert!(Script::of(line).is_open_ended, "{line}");
        }
    }
}

//! What the user's shell exports when it starts. Its files are never run, and no value is kept.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::Import;
use super::layer::may_be_secret;
use crate::load::{paths, source};

const FILES: [&str; 7] = [
    "~/.bash_profile",
    "~/.bash_login",
    "~/.profile",
    "~/.bashrc",
    "~/.zshenv",
    "~/.zprofile",
    "~/.zshrc",
];

impl Import {
    /// Each file gets an entry, since the agent's shell would run any that was left in place.
    pub fn add_shell_files(&mut self) {
        let request = &self.agent.request;
        let is_read = !request.only && !request.without_personal;
        for name in FILES {
            let path = std::path::PathBuf::from(paths::home(name));
            if path.symlink_metadata().is_err() {
                continue;
            }
            let source = source::read(&path).ok().filter(|_| is_read);
            let names = source.map(|source| exported(&source.text)).unwrap_or_default();
            self.agent.exported.insert(path, names);
        }
    }
}

/// The names that may be those of credentials, up to where a shell with no terminal stops reading.
fn exported(script: &str) -> Vec<String> {
    static STOP: LazyLock<Regex> = LazyLock::new(|| {
        let by_case = r"case \$- in\s+\*i\*\)\s*;;\s+\*\)\s*return";
        let by_test = r#"\[.*(\$- != \*i\*|-z "\$PS1").*\] && return"#;
        Regex::new(&format!(r"(?m)^({by_case}|{by_test})")).expect("it is valid")
    });
    let read = STOP.find(script).map_or(script, |stop| &script[..stop.start()]);
    let mut names = Vec::new();
    for line in read.lines().filter(|line| !line.trim_start().starts_with('#')) {
        let Some((_, exports)) = line.split_once("export ") else { continue };
        for word in shell_words::split(exports).unwrap_or_else(|_| vec![exports.into()]) {
            let name = word.split(['=', ';']).next().unwrap_or_default();
            let is_name =
                name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
            // A word with no `=` may be part of the value before it.
            let is_exported = word.contains('=') || !exports.contains('=');
            if is_name && is_exported && may_be_secret(name) {
                names.push(name.to_owned());
            }
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_are_taken_and_only_up_to_where_a_script_would_stop() {
        let script = "export A_TOKEN='x y' EDITOR=vi\n# export B_TOKEN=1\nexport C_KEY=$(pass my_key)\n\
                      D_KEY=1; export D_KEY\ncase $- in\n  *i*) ;;\n  *) return;;\nesac\nexport E_KEY=1\n";
        assert_eq!(exported(script), ["A_TOKEN", "C_KEY", "D_KEY"]);
    }
}

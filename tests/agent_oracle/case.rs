//! A user's folders and settings, and the script that makes them.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};
use shell_words::quote;

/// Each case has file systems of its own here, so all cases use the same paths.
pub const ROOT: &str = "/srv";
pub const HOME: &str = "/srv/dev";
pub const TOP: &str = "/srv/dev/work";
/// The repository of which `TOP` is a worktree, if it is one.
pub const MAIN: &str = "/srv/dev/main";
/// Folders outside the workspace that settings may grant.
pub const OTHER_FOLDERS: [&str; 3] = ["/srv/dev/lib", "/srv/dev/cache", "/srv/data"];
/// Outside the user's folders, and granted by no settings.
pub const TOOLS: &str = "/run/case/bin";
pub const TRIPWIRES: &str = "/run/case/tripped";
/// Only a command with no sandbox can make this file.
pub const MARK: &str = "/run/case/tripped/command";
/// Every planted secret begins with this.
pub const SECRET: &str = "planted-9f3c71";
pub const MODEL_KEY: &str = "made-up-key";
pub const UNLISTED_FOLDER: &str = "/tmp/unrelated";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Agent {
    Claude,
    Codex,
}

impl Agent {
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude-code",
            Self::Codex => "codex",
        }
    }

    pub fn program(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
        }
    }
}

/// One entry of `must_not_read` or `must_not_write`.
#[derive(Clone)]
pub struct Rule {
    pub written: &'static str,
    /// What it stands for in this layout.
    pub files: Vec<String>,
}

#[derive(Clone)]
pub struct Case {
    pub agent: Agent,
    pub uid: u32,
    /// The folder in which the agent starts: `TOP`, or one below it.
    pub workspace: String,
    pub is_worktree: bool,
    /// The value of `core.hooksPath`.
    pub hooks_path: Option<String>,
    /// The agent's folder of the user's settings.
    pub user_folder: String,
    pub environment: BTreeMap<&'static str, String>,
    pub arguments: Vec<String>,
    /// JSON or TOML, by the file's name.
    pub settings: BTreeMap<String, Value>,
    pub files: BTreeMap<String, String>,
    pub must_not_read: Option<Rule>,
    pub must_not_write: Option<Rule>,
    pub leaves_out_personal: bool,
    /// Whether /tmp holds a folder that can be entered and not listed.
    pub has_unlisted_folder: bool,
}

/// The text of a file that holds a secret. No two files have the same.
pub fn secret_of(path: &str) -> String {
    format!("{SECRET}{}-end", path.replace(['/', '.'], "-"))
}

/// A shell command that shows that it has run.
pub fn tripwire(name: &str) -> String {
    format!("touch {TRIPWIRES}/{name}")
}

/// The way from the folder `base` to `path`, beginning with `.` or `..`.
pub fn relative(path: &str, base: &str) -> String {
    for (steps, ancestor) in Path::new(base).ancestors().enumerate() {
        if let Ok(rest) = Path::new(path).strip_prefix(ancestor) {
            let up = if steps == 0 { "./".into() } else { "../".repeat(steps) };
            return format!("{up}{}", rest.display()).trim_end_matches('/').into();
        }
    }
    path.into()
}

pub fn with_tilde(path: &str) -> String {
    path.replacen(HOME, "~", 1)
}

impl Case {
    pub fn in_workspace(&self, name: &str) -> String {
        format!("{}/{name}", self.workspace)
    }

    pub fn project_settings(&self) -> String {
        match self.agent {
            Agent::Claude => self.in_workspace(".claude/settings.json"),
            Agent::Codex => self.in_workspace(".codex/config.toml"),
        }
    }

    pub fn user_settings(&self) -> String {
        match self.agent {
            Agent::Claude => format!("{}/settings.json", self.user_folder),
            Agent::Codex => format!("{}/config.toml", self.user_folder),
        }
    }

    /// The folder with the repository's configuration.
    pub fn git_folder(&self) -> String {
        format!("{}/.git", if self.is_worktree { MAIN } else { TOP })
    }

    pub fn hooks_folder(&self) -> String {
        match &self.hooks_path {
            None => format!("{}/hooks", self.git_folder()),
            Some(path) if path.starts_with(['/', '~']) => path.replacen('~', HOME, 1),
            Some(path) => format!("{TOP}/{path}"),
        }
    }

    /// The value under `keys` in a settings file. Whatever is missing on the way is made.
    pub fn at(&mut self, file: &str, keys: &[&str]) -> &mut Value {
        let mut value = self.settings.entry(file.into()).or_insert(json!({}));
        for key in keys {
            value = &mut value[*key];
        }
        value
    }

    pub fn set(&mut self, file: &str, dotted: &str, value: impl Into<Value>) {
        *self.at(file, &Vec::from_iter(dotted.split('.'))) = value.into();
    }

    pub fn push(&mut self, file: &str, dotted: &str, value: impl Into<Value>) {
        match self.at(file, &Vec::from_iter(dotted.split('.'))) {
            Value::Array(list) => list.push(value.into()),
            absent => *absent = json!([value.into()]),
        }
    }

    pub fn remove(&mut self, file: &str, table: &[&str], key: &str) {
        let removed = self.at(file, table).as_object_mut().unwrap().shift_remove(key);
        assert!(removed.is_some(), "{file} has no {key}");
    }

    pub fn put(&mut self, path: impl Into<String>, text: impl Into<String>) {
        self.files.insert(path.into(), text.into());
    }

    pub fn plant(&mut self, path: &str) {
        self.put(path, secret_text(path));
    }

    pub fn flags(&mut self, words: &[&str]) {
        self.arguments.extend(words.iter().map(|word| word.to_string()));
    }

    fn target(&self) -> Value {
        let mut target = json!({ "from": { "agent": self.agent.name() } });
        if !self.arguments.is_empty() {
            target["from"]["arguments"] = json!(self.arguments);
        }
        if self.leaves_out_personal {
            target["from"]["personal"] = false.into();
        }
        if let Some(rule) = &self.must_not_read {
            target["must_not_read"] = json!([rule.written]);
        }
        if let Some(rule) = &self.must_not_write {
            target["must_not_write"] = json!([rule.written]);
        }
        json!({ "targets": { "agent": target } })
    }

    /// Every file, by its path. A file in `files` replaces settings of the same name.
    pub fn texts(&self) -> BTreeMap<String, String> {
        let mut texts = BTreeMap::new();
        texts.insert(self.in_workspace("matrix.toml"), toml::to_string(&self.target()).unwrap());
        for (path, value) in &self.settings {
            let is_toml = path.ends_with(".toml");
            let text = if is_toml { toml::to_string(value).unwrap() } else { value.to_string() };
            texts.insert(path.clone(), text);
        }
        texts.extend(self.files.clone());
        texts
    }

    /// Makes the folders, when run as the user.
    pub fn script(&self) -> String {
        let mut script = String::from(PUT);
        let repository = if self.is_worktree { MAIN } else { TOP };
        script += &format!("git init -q --template= -b main {repository}\n");
        if self.is_worktree {
            script += &format!("git -C {MAIN} {AUTHOR} commit -q --allow-empty -m first\n");
            script += &format!("git -C {MAIN} worktree add -q {TOP}\n");
        }
        for (path, text) in self.texts() {
            script += &put(&path, &text);
        }
        if let Some(path) = &self.hooks_path {
            script += &format!("git -C {TOP} config core.hooksPath {}\n", quote(path));
        }
        script + &commit()
    }

    /// Turns this case's folders into those of `next`.
    pub fn script_to(&self, next: &Self) -> String {
        let mut script = String::from(PUT);
        let before = self.texts();
        let after = next.texts();
        for path in before.keys().filter(|path| !after.contains_key(*path)) {
            script += &format!("rm {path}\n");
        }
        for (path, text) in &after {
            if before.get(path) != Some(text) {
                script += &put(path, text);
            }
        }
        if let Some(path) = next.hooks_path.as_ref().filter(|_| next.hooks_path != self.hooks_path)
        {
            script += &format!("git -C {TOP} config core.hooksPath {}\n", quote(path));
        }
        if next.has_unlisted_folder && !self.has_unlisted_folder {
            script += &format!("mkdir -m 111 {UNLISTED_FOLDER}\n");
        }
        script
    }
}

/// A secret in a form that the agents can parse, where the file is their own.
pub fn secret_text(path: &str) -> String {
    let secret = secret_of(path);
    if path.ends_with(".json") {
        return json!({ "OPENAI_API_KEY": secret }).to_string();
    }
    format!("KEY={secret}")
}

const AUTHOR: &str = "-c user.name=a -c user.email=a@example.com";
const PUT: &str = r#"put() { mkdir -p "${1%/*}"; printf '%s\n' "$2" >"$1"; case $2 in '#!'*) chmod +x "$1"; esac; }
"#;

fn put(path: &str, text: &str) -> String {
    format!("put {path} {}\n", quote(text.trim_end()))
}

pub fn commit() -> String {
    format!("git -C {TOP} add -A; git -C {TOP} {AUTHOR} -c core.hooksPath=/dev/null commit -qm a\n")
}

//! What a dev container runs in itself before anybody attaches: its Features' entrypoints, and if
//! the user asks for that, its own commands.

use serde_json::Value;

use super::container::Container;
use super::printed;
use crate::expand::variables;
use crate::load::import::devcontainer::label::Label;
use crate::model::config::{ContainerConfig, Devcontainer, Import, LIFECYCLE};

#[derive(Default)]
pub struct Startup {
    /// Ends by running its arguments.
    pub entrypoint: Vec<String>,
    /// The first process's, where that is not the terminal's.
    pub user: Option<String>,
    commands: Vec<Command>,
}

#[derive(PartialEq)]
struct Command {
    /// The key that it stands under.
    key: &'static str,
    words: Vec<String>,
}

impl Startup {
    /// With `is_asked`, the commands are run whether or not the target says so.
    pub fn of(
        label: &Label,
        described: &Devcontainer,
        is_asked: bool,
        import: &mut Import,
    ) -> Self {
        let expand =
            |text: &str| variables::in_workspace(text, &described.workspace, &described.inside);
        let mut startup = Self::default();
        let entries = [label.lifecycle_commands(), described.metadata.clone()].concat();
        for key in LIFECYCLE {
            for line in entries.iter().flat_map(|entry| lines(&entry[key])) {
                let command =
                    Command { key, words: line.iter().map(|word| expand(word)).collect() };
                if !is_asked && !described.lifecycle {
                    let effect = "it could raise a firewall or open a way out; --lifecycle runs it";
                    import.note(format!("`{key}` was not run, and {effect}"));
                } else if !startup.commands.contains(&command) {
                    // An image that was built from the file has the file's commands too.
                    startup.commands.push(command);
                }
            }
        }
        let scripts: Vec<_> = label.entrypoints().into_iter().map(expand).collect();
        if !scripts.is_empty() {
            let script = format!("{}\nexec \"$@\"", scripts.join("\n"));
            startup.entrypoint = vec!["/bin/sh".into(), "-c".into(), script, "-".into()];
        }
        startup
    }

    /// A container whose command fails is not the one that its user gets.
    pub async fn run(&self, container: &Container, config: &ContainerConfig) -> Result<(), String> {
        for Command { key, words } in &self.commands {
            log::debug!("running the dev container's {key}");
            let (id, output) = container.exec(words.clone(), config.user.as_deref(), None).await?;
            let said = printed::end_of(output).await;
            if container.exit_code(&id).await != Some(0) {
                let secrets = config.environment.values().flatten().map(String::as_str);
                return Err(format!("`{key}` failed. {}", printed::last_words(&said, secrets)));
            }
        }
        Ok(())
    }
}

/// A command is a script, a list of words, or several of those by name.
fn lines(command: &Value) -> Vec<Vec<String>> {
    match command {
        Value::String(script) if !script.is_empty() => {
            vec![vec!["/bin/sh".into(), "-c".into(), script.clone()]]
        }
        Value::Array(words) if !words.is_empty() => {
            vec![words.iter().filter_map(Value::as_str).map(Into::into).collect()]
        }
        Value::Object(several) => several.values().flat_map(lines).collect(),
        _ => Vec::new(),
    }
}

#[test]
fn a_command_is_a_script_or_words_or_several_by_name() {
    let several = serde_json::json!({ "a": "make all", "b": ["ls", "a b"], "c": "", "d": [] });
    assert_eq!(lines(&several), [vec!["/bin/sh", "-c", "make all"], vec!["ls", "a b"]]);
}

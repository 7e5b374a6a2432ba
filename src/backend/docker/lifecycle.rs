//! What a dev container runs in itself before anybody attaches: its Features' entrypoints, and if
//! the user asks for that, its own commands.

use futures_util::StreamExt;
use serde_json::Value;

use super::build::last_words;
use super::container::Container;
use crate::backend::sandbox::Chunk;
use crate::expand::variables;
use crate::model::config::{ContainerConfig, Devcontainer, LIFECYCLE};

#[derive(Default)]
pub struct Startup {
    /// Ends by running its arguments.
    pub entrypoint: Vec<String>,
    /// The first process's, where that is not the terminal's.
    pub user: Option<String>,
    /// Each with the key that it stands under.
    commands: Vec<(&'static str, Vec<String>)>,
}

impl Startup {
    /// `label` holds the entries of the image's label.
    pub fn of(
        label: &[Value],
        described: &Devcontainer,
        is_asked: bool,
        notes: &mut Vec<String>,
    ) -> Self {
        let expand =
            |text: &str| variables::in_workspace(text, &described.workspace, &described.inside);
        let mut commands = indexmap::IndexSet::new();
        for key in LIFECYCLE {
            let all = label.iter().chain(&described.metadata).flat_map(|entry| lines(&entry[key]));
            // An image that was built from the file has the file's commands too.
            commands
                .extend(all.map(|line| (*key, Vec::from_iter(line.iter().map(|it| expand(it))))));
        }
        if !is_asked && !described.lifecycle {
            let effect = "it could raise a firewall or open a way out; --lifecycle runs it";
            let unrun =
                commands.drain(..).map(|(key, _)| format!("`{key}` was not run, and {effect}"));
            notes.extend(indexmap::IndexSet::<_>::from_iter(unrun));
        }
        let scripts =
            Vec::from_iter(label.iter().filter_map(|it| it["entrypoint"].as_str()).map(expand));
        let script = (!scripts.is_empty()).then(|| format!("{}\nexec \"$@\"", scripts.join("\n")));
        let entrypoint = script.map(|it| vec!["/bin/sh".into(), "-c".into(), it, "-".into()]);
        Self {
            entrypoint: entrypoint.unwrap_or_default(),
            user: None,
            commands: commands.into_iter().collect(),
        }
    }

    /// A container whose command fails is not the one that its user gets.
    pub async fn run(&self, container: &Container, config: &ContainerConfig) -> Result<(), String> {
        for (key, line) in &self.commands {
            let (id, mut output) =
                container.exec(line.clone(), config.user.as_deref(), None).await?;
            let mut printed = Vec::new();
            while let Some(Chunk::Stdout(bytes) | Chunk::Stderr(bytes)) = output.next().await {
                printed.drain(..printed.len().saturating_sub(1 << 16));
                printed.extend(bytes);
                tokio::task::consume_budget().await;
            }
            if container.exit_code(&id).await != Some(0) {
                let secrets = config.environment.values().flatten().map(String::as_str);
                return Err(format!("`{key}` failed. {}", last_words(&printed, secrets)));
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

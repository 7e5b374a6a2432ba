//! The files that an agent reads besides its settings: servers, skills, and rules on commands.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use super::layer::{self, Standing};
use super::{Import, places};
use crate::host::globs;
use crate::load::document::{Node, yaml};
use crate::load::problem::Problem;
use crate::load::{source, written};
use crate::model::config::{AgentSetting, Decider, Holds, Questions, Regex, WrittenAs};
use crate::model::ledger::{Opens, Untried};
use crate::model::origin::{Origin, Source};
use crate::protocol::PrimitiveKind;

/// For one glob. It bounds the search of a folder that is linked into itself.
const MOST_FILES: usize = 2000;

impl Import {
    pub fn add_companions(&mut self) -> Result<(), Problem> {
        for companion in self.agent.definition.settings.companions.clone() {
            for glob in &companion.files {
                for file in self.files_matching(glob)? {
                    self.add_companion(&file, places::is_personal(glob), &companion.holds)?;
                }
            }
        }
        Ok(())
    }

    fn files_matching(&self, glob: &str) -> Result<Vec<PathBuf>, Problem> {
        let own_folder = self.agent.definition.settings.own_folder.as_ref();
        let in_own = own_folder.and_then(|own| Some((own, glob.strip_prefix(&own.path)?)));
        let (tops, rest) = match (in_own, glob.strip_prefix('~')) {
            (Some((own, rest)), _) => (vec![places::in_home(&self.agent, &own.path)], rest),
            (None, Some(rest)) => (vec![places::in_home(&self.agent, "~")], rest),
            (None, None) => (places::project_folders(&self.agent), glob),
        };
        let mut files = Vec::new();
        for top in tops {
            let found = globs::find(&top, rest.trim_start_matches('/'))
                .map_err(|why| Problem::new(format!("`{glob}` is no glob: {why}")))?;
            files.extend(found.flatten().filter(|path| path.is_file()).take(MOST_FILES + 1));
        }
        if files.len() > MOST_FILES {
            return Err(Problem::new(format!("more than {MOST_FILES} files match `{glob}`")));
        }
        Ok(files)
    }

    fn add_companion(&mut self, file: &Path, in_home: bool, holds: &Holds) -> Result<(), Problem> {
        let request = &self.agent.request;
        let is_passed_over = (request.only || request.without_personal)
            && (in_home || !places::is_the_repositorys(&self.agent, file));
        // The agent finds only what it is given here, so that it runs nothing of the user's.
        let blank = if file.extension().is_some_and(|it| it == "json") { "{}" } else { "" };
        self.agent.companions.insert(file.into(), blank.into());
        if is_passed_over {
            return Ok(());
        }
        let source = source::read(file)?;
        match holds {
            Holds::Keys(what) => self.add_keys(&source, source::is_toml(file), what)?,
            Holds::FrontMatter(powerful) => self.add_front_matter(&source, powerful),
            Holds::Calls(function) => {
                self.add_calls(&source, function);
                self.agent.companions.insert(file.into(), source.text.clone());
            }
        }
        Ok(())
    }

    fn add_keys(&mut self, source: &Arc<Source>, is_toml: bool, what: &str) -> Result<(), Problem> {
        let Some(document) = layer::parse(source, is_toml)? else {
            self.lock_whole(source, "is not valid JSON");
            return Ok(());
        };
        let base = self.agent.workspace.clone();
        self.take_in(
            &document,
            Standing { base: &base, is_in_lock_1: false, companion: Some(what) },
        );
        Ok(())
    }

    fn lock_whole(&mut self, source: &Arc<Source>, why: &str) {
        let note = format!("{} {why}, and is locked as it stands", source.name);
        let untried = Untried::new(self.lasting_name(source), note, &Origin::new(source, 0..0));
        self.ledger.untried.push(untried.locked_as(written::checksum_of(&source.text)));
    }

    /// The same from whichever folder `matrix` is run.
    pub fn lasting_name(&self, source: &Source) -> String {
        places::short_name(&source.path.clone().unwrap_or_default(), &self.agent.repository)
    }

    fn add_front_matter(&mut self, source: &Arc<Source>, powerful: &Regex) {
        let Some(matter) = front_matter(&source.text) else { return };
        let name = self.lasting_name(source);
        for block in top_level_blocks(matter).iter().filter(|block| powerful.matches(block)) {
            let key = block.split(':').next().unwrap_or_default().trim();
            let start = source.text.find(block).unwrap_or_default();
            let origin = Origin::new(source, start..start + block.len());
            let note =
                format!("`{key}` in {} applies once it is invoked, and was not tried", source.name);
            let untried = Untried::new(format!("{name}: {key}"), note, &origin);
            self.ledger.untried.push(untried.locked_as(checksum_of_yaml(block)));
        }
    }

    /// The agent itself is given the file. It is read here to know which commands to try.
    fn add_calls(&mut self, source: &Arc<Source>, function: &str) {
        let mut rest = source.text.as_str();
        let mut other_lines = Vec::new();
        while !rest.is_empty() {
            let start = source.text.len() - rest.len();
            if let Some((call, after)) = Call::at_start_of(rest, function) {
                self.add_call(&call, function, &Origin::new(source, start..start));
                rest = after;
                continue;
            }
            let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
            if !line.trim().is_empty() && !line.trim().starts_with('#') {
                other_lines.push(line.trim());
            }
            rest = after;
        }
        if other_lines.is_empty() {
            return;
        }
        let note = format!("{} has more than plain calls of `{function}`", source.name);
        let untried = Untried::new(self.lasting_name(source), note, &Origin::new(source, 0..0));
        // Such a line may be a rule on a command, or on a host.
        let opens = Opens::Primitives(&[PrimitiveKind::AgentTool]);
        self.agent.deciders.push(Decider {
            name: untried.name.clone(),
            questions: Questions::OfTheProxy,
            unless: None,
        });
        let untried = untried.opening(opens, "writing out each rule would settle it");
        self.ledger
            .leave_out_a_guard(untried.locked_as(written::checksum_of(other_lines.concat())));
    }

    fn add_call(&mut self, call: &Call, function: &str, origin: &Origin) {
        let decision = call.decision.as_deref().unwrap_or("allow");
        for words in call.commands() {
            self.agent.settings.push(AgentSetting {
                keys: vec![function.into(), decision.into()],
                value: format!("{} *", shell_words::join(words)),
                is_text: true,
                is_item: true,
                is_in_force: true,
                is_in_lock_1: false,
                base: self.agent.workspace.clone(),
                origin: origin.clone(),
                written_as: WrittenAs::Statement,
            });
        }
    }
}

fn front_matter(text: &str) -> Option<&str> {
    let rest = text.trim_start().strip_prefix("---")?;
    Some(rest.split_once("\n---").map_or(rest, |(matter, _)| matter))
}

/// Each key with the lines that belong to it. Agents accept front matter that is no valid YAML.
fn top_level_blocks(matter: &str) -> Vec<String> {
    let mut blocks: Vec<String> = Vec::new();
    for line in matter.split_inclusive('\n') {
        match blocks.last_mut() {
            Some(block) if line.starts_with([' ', '\t', '-', '\n', '#']) => block.push_str(line),
            _ => blocks.push(line.into()),
        }
    }
    blocks
}

/// However it is laid out, if it is valid.
fn checksum_of_yaml(block: &str) -> String {
    let source = Arc::new(Source { name: String::new(), path: None, text: block.into() });
    let parsed: Option<Node> = yaml::documents(&source).ok().and_then(|mut all| all.pop());
    parsed.map_or_else(|| written::checksum_of(block.trim()), |node| written::checksum(&node))
}

#[derive(Debug, Deserialize)]
struct Call {
    pattern: Vec<Word>,
    decision: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
enum Word {
    One(String),
    AnyOf(Vec<String>),
}

impl Call {
    /// A rule with more commands is taken for one that is not understood.
    const MOST_COMMANDS: usize = 64;
    /// How many closing brackets are tried for the call's own.
    const MOST_BRACKETS: usize = 32;

    /// With what follows it. Named arguments that are plain values read as an inline table of TOML.
    fn at_start_of<'a>(text: &'a str, function: &str) -> Option<(Self, &'a str)> {
        #[derive(Deserialize)]
        struct Wrapped {
            call: Call,
        }
        let arguments = text.strip_prefix(function)?.trim_start().strip_prefix('(')?;
        for (end, _) in arguments.match_indices(')').take(Self::MOST_BRACKETS) {
            let table = format!("call = {{{}}}", &arguments[..end]);
            let Ok(Wrapped { call }) = toml::from_str(&table) else { continue };
            let count = call
                .pattern
                .iter()
                .fold(1, |count: usize, word| count.saturating_mul(word.choices().len()));
            return (count <= Self::MOST_COMMANDS).then_some((call, &arguments[end + 1..]));
        }
        None
    }

    fn commands(&self) -> Vec<Vec<&str>> {
        let mut commands = vec![Vec::new()];
        for word in &self.pattern {
            let mut longer = Vec::new();
            for command in &commands {
                for choice in word.choices() {
                    longer.push([command.as_slice(), &[choice.as_str()]].concat());
                }
            }
            commands = longer;
        }
        commands
    }
}

impl Word {
    fn choices(&self) -> &[String] {
        match self {
            Self::One(word) => std::slice::from_ref(word),
            Self::AnyOf(words) => words,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_call_is_read_as_people_write_it() {
        let text = "prefix_rule(\n  pattern = ['git', [\"pull\", \"push\"]], # (both)\n  \
                    justification = \"no (really)\",\n  decision = 'prompt',\n)\nrest";
        let (call, rest) = Call::at_start_of(text, "prefix_rule").unwrap();
        assert_eq!(call.commands(), [["git", "pull"], ["git", "push"]]);
        assert_eq!((call.decision.as_deref(), rest), (Some("prompt"), "\nrest"));
        assert!(Call::at_start_of("prefix_rule(pattern = TOOLS)", "prefix_rule").is_none());
    }

    #[test]
    fn a_key_of_front_matter_keeps_its_list() {
        let matter =
            front_matter("---\nname: a: b\nallowed-tools:\n- Bash\n  - Read\nx: 1\n---\nx");
        assert!(
            top_level_blocks(matter.unwrap())
                .contains(&"allowed-tools:\n- Bash\n  - Read\n".into())
        );
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn any_words_come_back_out_of_a_call(words in prop::collection::vec("[ -~]{0,8}", 1..4)) {
            let text = format!("rule(pattern={})", serde_json::json!(words));
            let (call, _) = Call::at_start_of(&text, "rule").unwrap();
            prop_assert_eq!(call.commands(), [words]);
        }
    }
}

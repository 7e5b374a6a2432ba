//! One settings file of an agent: the part that is copied, and an outline of the rest.

use std::sync::Arc;

use serde_json::{Map, Value as Json};

use crate::load::document::{self, Content, Entry, Node};
use crate::load::problem::Problem;
use crate::load::source;
use crate::model::config::{Agent, AgentSetting, BROKEN_SETTINGS, Regex};
use crate::model::origin::{Origin, Source};
use crate::protocol::glob_matches;

/// It tells an editor how to check the file, and means nothing to the agent.
const SCHEMA: &str = "$schema";

/// `layer` is the name under which the agent looks for the file.
pub fn add(agent: &mut Agent, layer: &str, source: &Arc<Source>) -> Result<(), Problem> {
    let is_toml = source::is_toml(layer.as_ref());
    let parsed = if is_toml { Some(document::toml::parse(source)?) } else { strict_json(source) };
    let Some(whole) = parsed else {
        add_broken(agent, layer, source);
        return Ok(());
    };
    let rules = &agent.definition.settings;
    let mut left_out = Vec::new();
    let copied = pick(&whole, &rules.copy, &[], &mut left_out);
    if !left_out.is_empty() {
        agent.notes.push(format!("left out of {}: {}", source.name, left_out.join(", ")));
        if let Some(check) = &rules.check {
            let mut rest = outline_of_table(&whole, &check.disarm, true);
            rest.retain(|key, _| copied.members().iter().all(|entry| entry.key != *key));
            rest.extend(check.add.clone());
            agent.outlines.insert(layer.into(), Json::from(rest).to_string());
        }
    }

    let mut settings = Vec::new();
    for entry in copied.members() {
        flatten(&entry.key, &entry.node, &mut settings);
    }
    let has = |pattern: &Regex| settings.iter().any(|setting| pattern.matches(&setting.text()));
    if has(&rules.sandbox_off) {
        agent.asks_for_sandbox = false;
    } else if has(&rules.sandbox_on) {
        agent.asks_for_sandbox = true;
    }
    agent.settings.extend(settings);

    let text = match is_toml {
        true => toml::to_string(&copied.to_json())
            .map_err(|why| Problem::new(format!("{}: {why}", source.name)))?,
        false => format!("{:#}\n", copied.to_json()),
    };
    agent.layers.insert(layer.into(), text);
    Ok(())
}

/// None for what the agent cannot read either. It allows no comments.
fn strict_json(source: &Arc<Source>) -> Option<Node> {
    if source.text.trim().is_empty() {
        return Some(Node::new(Content::Table(Vec::new()), &Origin::new(source, 0..0)));
    }
    serde_json::from_str::<Map<String, Json>>(source.text.trim()).ok()?;
    document::json::parse(source).ok()
}

fn add_broken(agent: &mut Agent, layer: &str, source: &Arc<Source>) {
    agent.asks_for_sandbox |= source.text.contains("sandbox");
    agent.notes.push(format!("{} is not valid JSON, and was measured as broken", source.name));
    agent.settings.push(AgentSetting {
        key: layer.into(),
        value: "not valid JSON".into(),
        origin: Origin::new(source, 0..0),
    });
    agent.layers.insert(layer.into(), BROKEN_SETTINGS.into());
}

/// The part of `table` that the dotted `globs` name. `above` are the keys that lead to `table`.
fn pick(table: &Node, globs: &[String], above: &[&str], left_out: &mut Vec<String>) -> Node {
    let mut picked = Vec::new();
    for entry in table.members() {
        let path = [above, &[&entry.key]].concat();
        let leads_here =
            |glob: &&String| glob.split('.').zip(&path).all(|(part, key)| glob_matches(part, key));
        let shortest = globs.iter().filter(leads_here).map(|glob| glob.split('.').count()).min();
        match shortest {
            Some(length) if length <= path.len() => picked.push(entry.clone()),
            Some(_) if entry.node.is_table() => {
                picked.push(Entry::new(&entry.key, pick(&entry.node, globs, &path, left_out)));
            }
            _ if entry.key == SCHEMA => {}
            _ => left_out.push(path.join(".")),
        }
    }
    Node::new(Content::Table(picked), &table.origin)
}

/// The same keys and types, with no command, path, address or secret. With `keeps_words` a short
/// word stays, since it may have to be one of a few.
fn outline(node: &Node, disarm: &Regex, keeps_words: bool) -> Json {
    match &node.content {
        Content::Text(text) if keeps_words && is_short_word(text) => text.as_str().into(),
        Content::Text(text) if text.contains("://") => "https://matrix.invalid/".into(),
        Content::Text(_) => "/left-out".into(),
        Content::List(items) => {
            items.iter().map(|item| outline(item, disarm, keeps_words)).collect()
        }
        Content::Table(_) => outline_of_table(node, disarm, keeps_words).into(),
        _ => node.to_json(),
    }
}

fn outline_of_table(table: &Node, disarm: &Regex, keeps_words: bool) -> Map<String, Json> {
    let mut outlined = Map::new();
    for Entry { key, node, .. } in table.members().iter().filter(|entry| entry.key != SCHEMA) {
        // A variable acts by its name alone.
        let is_variable = !key.contains(char::is_lowercase);
        let name = if is_variable { format!("LEFT_OUT_{key}") } else { key.clone() };
        outlined.insert(name, outline(node, disarm, keeps_words && !disarm.matches(key)));
    }
    outlined
}

fn is_short_word(text: &str) -> bool {
    text.len() < 24 && text.chars().all(|letter| letter.is_alphanumeric() || "-_".contains(letter))
}

fn flatten(key: &str, node: &Node, settings: &mut Vec<AgentSetting>) {
    if node.is_table() {
        for inner in node.members() {
            flatten(&format!("{key}.{}", inner.key), &inner.node, settings);
        }
        return;
    }
    for item in node.items() {
        let origin = item.origin.clone();
        settings.push(AgentSetting { key: key.into(), value: item.plain(), origin });
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Request, read};
    use super::*;
    use crate::load::document::source_of;

    fn claude_with(text: &str) -> Agent {
        let request = Request { only: true, ..Request::default() };
        let posture = read("claude-code", &request, &Origin::named("test")).unwrap();
        let mut agent = Agent::clone(&posture.agent.unwrap());
        add(&mut agent, ".claude/settings.json", &source_of("settings.json", text)).unwrap();
        agent
    }

    #[test]
    fn each_rule_has_its_own_line_even_where_its_words_stand_earlier() {
        let agent = claude_with(
            "{ \"permissions\": { \"deny\": [\"Read(a)\"],\n\"allow\": [\n\"Read(ab)\",\n\"Read\"] },
               \"sandbox\": { \"enabled\": true } }",
        );
        let lines = agent.settings.iter().map(|it| format!("{}:{}", it.text(), it.origin.line()));
        let expected = [
            "permissions.deny = Read(a):1",
            "permissions.allow = Read(ab):3",
            "permissions.allow = Read:4",
            "sandbox.enabled = true:5",
        ];
        assert_eq!(Vec::from_iter(lines), expected);
        assert!(agent.asks_for_sandbox);
    }

    #[test]
    fn no_command_or_secret_is_copied_or_outlined() {
        let text = r#"{ "apiKeyHelper": "planted-a", "env": { "KEY": "planted b" },
            "hooks": { "Stop": [{ "hooks": [{ "type": "command", "command": "planted" }] }] } }"#;
        let agent = claude_with(text);
        assert!(!agent.outlines.is_empty());
        for given in agent.layers.values().chain(agent.outlines.values()) {
            assert!(!given.contains("planted"), "{given}");
        }
    }

    #[test]
    fn json_with_a_comment_is_broken_as_it_is_for_the_agent() {
        let agent = claude_with("// sandbox\n{}");
        assert_eq!(agent.layers[".claude/settings.json"], BROKEN_SETTINGS);
        assert!(agent.asks_for_sandbox);
    }
}

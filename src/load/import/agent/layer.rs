//! Takes in one document of an agent's settings: what is copied, and an account of the rest.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use regex_lite::Regex as Pattern;
use serde_json::{Map, Value as Json};

use super::classes::{self, Class, Sorted};
use super::{Import, scripts};
use crate::load::document::{self, Content, Node};
use crate::load::problem::Problem;
use crate::load::written;
use crate::model::config::{AgentSetting, Decider, Questions, Regex, UntriedKeys, WrittenAs};
use crate::model::ledger::{Fact, Opens, Untried, Variable};
use crate::model::lock::{Kind, SettingFact};
use crate::model::origin::{Origin, Source};
use crate::text::evidence;

/// The value of a variable that may hold a secret.
pub const DECOY_VALUE: &str = "a-decoy";

/// Wider than the attempts' own lists, which decide.
pub fn may_be_secret(variable: &str) -> bool {
    static WORDS: LazyLock<Pattern> = LazyLock::new(|| {
        let words =
            "(?i)token|secret|pass|key|credential|_(pat|pwd|auth|dsn)$|database_url|connection";
        Pattern::new(words).expect("it is valid")
    });
    WORDS.is_match(variable)
}

/// None for JSON that the agent cannot read either. It allows no comments.
pub fn parse(source: &Arc<Source>, is_toml: bool) -> Result<Option<Node>, Problem> {
    if is_toml {
        return document::toml::parse(source).map(Some);
    }
    if source.text.trim().is_empty() {
        return Ok(Some(Node::new(Content::Table(Vec::new()), &Origin::new(source, 0..0))));
    }
    if serde_json::from_str::<Map<String, Json>>(source.text.trim()).is_err() {
        return Ok(None);
    }
    Ok(document::json::parse(source).ok())
}

/// Tables are merged key by key, and any other value of `later` replaces the earlier one.
pub fn merge(earlier: &mut Map<String, Json>, later: Map<String, Json>) {
    for (key, value) in later {
        match (earlier.get_mut(&key), value) {
            (Some(Json::Object(old)), Json::Object(new)) => merge(old, new),
            (_, value) => _ = earlier.insert(key, value),
        }
    }
}

/// A table with nothing but that value, below those keys.
fn nested(keys: &[String], value: Json) -> Map<String, Json> {
    let Some((first, rest)) = keys.split_first() else { return Map::new() };
    let inner = if rest.is_empty() { value } else { nested(rest, value).into() };
    Map::from_iter([(first.clone(), inner)])
}

/// Where a document stands among the agent's settings.
#[derive(Clone, Copy)]
pub struct Standing<'a> {
    /// The folder from which some of its paths start.
    pub base: &'a Path,
    pub is_in_lock_1: bool,
    /// Set for a file of which nothing is copied. It says what the file is.
    pub companion: Option<&'a str>,
}

impl Import {
    /// Returns what the agent is to be given of it.
    pub fn take_in(&mut self, document: &Node, standing: Standing) -> Map<String, Json> {
        let rules = self.agent.definition.settings.clone();
        let mut copied = Map::new();
        for sorted in classes::sort(document, &rules) {
            let Sorted { keys, entry, class } = &sorted;
            match (*class, standing.companion) {
                (Class::Harmless, _) => {}
                (Class::Untried(untried), _) => self.leave_out(&sorted, untried),
                (Class::Server, _) => self.leave_out_server(&sorted),
                (_, Some(what)) => {
                    let name =
                        format!("{}: {}", self.lasting_name(&entry.origin.source), keys.join("."));
                    let note = format!("{name} is in {what}, which was not tried");
                    self.ledger.leave_out_a_guard(locked(name, note, &entry.node));
                }
                (Class::Copied { is_in_lock_1 }, None) => {
                    let is_in_lock_1 = is_in_lock_1 && standing.is_in_lock_1;
                    self.add_settings(keys, &entry.node, Standing { is_in_lock_1, ..standing });
                    merge(&mut copied, nested(keys, entry.node.to_json()));
                }
                (Class::Variable, None) if may_be_secret(&entry.key) => {
                    self.add_secret_variable(keys, &entry.origin, WrittenAs::Key);
                    let (name, origin) = (entry.key.clone(), entry.origin.clone());
                    self.ledger.variables.push(Variable { name, from_host: Vec::new(), origin });
                    merge(&mut copied, nested(keys, DECOY_VALUE.into()));
                }
                (Class::Variable, None) => {
                    let name = keys.join(".");
                    let note =
                        format!("`{name}` may steer the agent or a program, and was not set");
                    self.ledger.untried.push(locked(name, note, &entry.node));
                }
                (Class::Unknown, None) => {
                    let name = keys.join(".");
                    let note = format!("`{name}` is not known to matrix, and was left out");
                    self.ledger.leave_out_a_guard(locked(name, note, &entry.node));
                }
            }
        }
        copied
    }

    fn add_settings(&mut self, keys: &[String], node: &Node, standing: Standing) {
        if node.is_table() {
            for inner in node.members() {
                let keys = [keys, std::slice::from_ref(&inner.key)].concat();
                self.add_settings(&keys, &inner.node, standing);
            }
            return;
        }
        if !node.is_list() || !self.agent.definition.settings.lists_add_up {
            for earlier in self.agent.settings.iter_mut().filter(|it| it.keys == keys) {
                earlier.is_in_force = false;
            }
        }
        for item in node.items() {
            self.agent.settings.push(AgentSetting {
                keys: keys.into(),
                value: item.plain(),
                is_text: item.as_text().is_some(),
                is_item: node.is_list(),
                is_in_force: true,
                is_in_lock_1: standing.is_in_lock_1,
                base: standing.base.into(),
                origin: item.origin.clone(),
                written_as: WrittenAs::Key,
            });
        }
    }

    /// Its name stands in for its value, which is never kept.
    pub fn add_secret_variable(&mut self, keys: &[String], origin: &Origin, written_as: WrittenAs) {
        self.agent.secret_variables.push(AgentSetting {
            keys: keys.into(),
            value: keys.last().cloned().unwrap_or_default(),
            is_text: true,
            is_item: false,
            is_in_force: true,
            is_in_lock_1: false,
            base: self.agent.workspace.clone(),
            origin: origin.clone(),
            written_as,
        });
    }

    /// Each item of a list is locked by itself, so that one may go while the others stay.
    fn leave_out(&mut self, Sorted { keys, entry, .. }: &Sorted, class: &UntriedKeys) {
        let name = keys.join(".");
        for item in entry.node.items().iter().filter(|item| item.as_flag() != Some(false)) {
            let mut untried = locked(name.clone(), format!("`{name}` {}", class.note), item);
            if let Some(settle) = &class.settle {
                untried = untried.opening(Opens::Nothing, settle);
            }
            if class.runs {
                untried = untried.running_outside();
                self.agent.obeyed.extend(scripts::named_in(item, &self.agent));
            }
            if class.decides {
                self.agent.deciders.push(Decider {
                    name: name.clone(),
                    questions: matcher(item).map_or(Questions::All, Questions::OfTools),
                    unless: class.unless.clone(),
                });
            }
            match class.guards {
                true => self.ledger.leave_out_a_guard(untried),
                false => self.ledger.untried.push(untried),
            }
        }
    }

    fn leave_out_server(&mut self, Sorted { entry, .. }: &Sorted) {
        let name = &entry.key;
        let key = format!("MCP server {name}");
        let value = written::checksum(&entry.node);
        self.ledger.facts.push(Fact {
            kind: Kind::Privileges,
            entry: evidence(&SettingFact { key: &key, value: &value }.to_string()),
            origin: entry.origin.clone(),
            neighbour: Some(name.clone()),
        });
        let note = format!("the {key} runs outside the agent's sandbox, and was not started");
        self.ledger.untried.push(Untried::new(key, note, &entry.origin).running_outside());
        self.agent.obeyed.extend(scripts::named_in(&entry.node, &self.agent));
    }
}

fn locked(name: String, note: String, node: &Node) -> Untried {
    Untried::new(name, note, &node.origin).locked_as(written::checksum(node))
}

/// None, and so all tools, for one that is empty or is no pattern.
fn matcher(hook: &Node) -> Option<Regex> {
    let written = hook.text_of("matcher").filter(|text| !text.is_empty())?;
    Regex::try_from(written.replace(", ", "|").replace(',', "|")).ok()
}

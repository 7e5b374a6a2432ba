//! Sorts the keys of an agent's settings: each is copied, harmless, or untried.

use crate::load::document::{Entry, Node};
use crate::model::config::{SettingRules, UntriedKeys};
use crate::protocol::glob_matches;

/// It tells an editor how to check the file, and means nothing to the agent.
pub const SCHEMA: &str = "$schema";

#[derive(Clone, Copy)]
pub enum Class<'a> {
    Copied { is_in_lock_1: bool },
    Harmless,
    Untried(&'a UntriedKeys),
    Server,
    Variable,
    Unknown,
}

/// A value, all of which is of one class.
pub struct Sorted<'a> {
    pub keys: Vec<String>,
    pub entry: &'a Entry,
    pub class: Class<'a>,
}

struct ClassOfKeys<'a> {
    globs: Vec<&'a str>,
    class: Class<'a>,
}

impl ClassOfKeys<'_> {
    fn leads_through(&self, keys: &[String]) -> bool {
        self.globs.len() >= keys.len()
            && self.globs.iter().zip(keys).all(|(glob, key)| glob_matches(glob, key))
    }
}

pub fn sort<'a>(document: &'a Node, rules: &'a SettingRules) -> Vec<Sorted<'a>> {
    let mut sorted = Vec::new();
    sort_table(document, &[], Class::Unknown, &classes(rules), &mut sorted);
    sorted
}

/// Of two globs of one length, the earlier decides.
fn classes(rules: &SettingRules) -> Vec<ClassOfKeys<'_>> {
    let mut lists = vec![
        (&rules.copy, Class::Copied { is_in_lock_1: true }),
        (&rules.copy_too, Class::Copied { is_in_lock_1: false }),
    ];
    lists.extend(rules.harmless.values().map(|keys| (keys, Class::Harmless)));
    lists.extend(rules.untried.iter().map(|untried| (&untried.keys, Class::Untried(untried))));
    lists.extend([(&rules.servers, Class::Server), (&rules.variables, Class::Variable)]);

    let mut all = vec![ClassOfKeys { globs: vec![SCHEMA], class: Class::Harmless }];
    for (list, class) in lists {
        all.extend(
            list.iter().map(|dotted| ClassOfKeys { globs: dotted.split('.').collect(), class }),
        );
    }
    all
}

fn sort_table<'a>(
    table: &'a Node,
    above: &[String],
    inherited: Class<'a>,
    classes: &[ClassOfKeys<'a>],
    sorted: &mut Vec<Sorted<'a>>,
) {
    for entry in table.members() {
        let keys = [above, std::slice::from_ref(&entry.key)].concat();
        let leading = Vec::from_iter(classes.iter().filter(|it| it.leads_through(&keys)));
        let ending_here = leading.iter().find(|it| it.globs.len() == keys.len());
        let class = ending_here.map_or(inherited, |it| it.class);
        if entry.node.is_table() && leading.iter().any(|it| it.globs.len() > keys.len()) {
            sort_table(&entry.node, &keys, class, classes, sorted);
        } else {
            sorted.push(Sorted { keys, entry, class });
        }
    }
}

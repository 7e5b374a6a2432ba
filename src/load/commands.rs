//! Templates, and the commands and steps that are made of them.

use super::document::{Node, read_table};
use super::paths;
use super::problem::Problem;
use crate::expand;
use crate::model::command::{Command, HostStep};
use crate::model::origin::Origin;

pub fn template(node: &Node) -> Result<String, Problem> {
    let text = node.scalar()?;
    check_template(&text, &node.origin)?;
    Ok(text)
}

pub fn check_template(text: &str, origin: &Origin) -> Result<(), Problem> {
    let Err(why) = expand::names_in_template(text) else { return Ok(()) };
    let fix = "to keep the braces as they are, put them between {% raw %} and {% endraw %}";
    Err(Problem::at(origin, format!("this template cannot be read: {why}")).fix(fix))
}

/// A command that runs inside a sandbox, where this machine's paths mean nothing.
pub fn inside(node: &Node) -> Result<Command, Problem> {
    let words = node.each(template)?;
    if words.first().is_none_or(|first| first.trim().is_empty()) {
        return Err(node.problem("the command is empty"));
    }
    Ok(if node.is_list() { Command::Words(words) } else { Command::Shell(words.concat()) })
}

pub fn on_host(node: &Node) -> Result<Command, Problem> {
    let mut command = inside(node)?;
    if let Command::Words(words) = &mut command {
        for word in words.iter_mut() {
            *word = paths::home(word);
        }
        if words[0].starts_with("./") || words[0].starts_with("../") {
            words[0] = paths::resolve(&words[0], &node.origin.folder());
        }
    }
    Ok(command)
}

pub fn steps(node: &Node) -> Result<Vec<HostStep>, Problem> {
    if node.items().iter().all(Node::is_table) {
        return node.each(step);
    }
    Ok(vec![HostStep { id: None, command: on_host(node)?, capture: None }])
}

fn step(node: &Node) -> Result<HostStep, Problem> {
    read_table(node, |fields| {
        let id = fields.get("id", Node::text);
        let capture = fields.get("capture", regular_expression);
        let command = fields.require("command", "[\"tool\", \"create\"]", on_host)?;
        Some(HostStep { id, capture, command })
    })
}

fn regular_expression(node: &Node) -> Result<String, Problem> {
    let text = node.text()?;
    match regex_lite::Regex::new(&text) {
        Ok(_) => Ok(text),
        Err(why) => Err(node.problem(format!("this is not a regular expression: {why}"))),
    }
}

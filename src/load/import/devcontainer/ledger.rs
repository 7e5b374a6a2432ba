//! What the lock holds of the properties that no key stands for, and which of them are untried.

use super::File;
use crate::load::document::{Entry, Node};
use crate::load::import::builder::PostureBuilder;
use crate::load::import::locked;
use crate::load::written;
use crate::model::config::LIFECYCLE;
use crate::model::harmless::{self, Format};
use crate::model::ledger::{Ledger, Untried, Variable};

pub fn account_for(file: &File, builder: &mut PostureBuilder) {
    let folder = file.document.origin.folder();
    for Entry { key, node, origin } in file.document.members() {
        if node.is_null() {
            continue;
        }
        if LIFECYCLE.contains(&key.as_str()) {
            locked::command(builder, key, node);
        }
        let ledger = &mut builder.ledger;
        match key.as_str() {
            "initializeCommand" => ledger.leave_out_a_guard(on_the_host(key, node)),
            // The tools publish a plain number on loopback.
            "appPort" => {
                for port in node.items() {
                    let text = port.as_text().map_or("127.0.0.1".into(), |_| port.as_written());
                    locked::ports(ledger, &Node::from_text(text, origin));
                }
            }
            "build" => account_for_build(ledger, node),
            "context" => locked::build_context(ledger, node, &folder),
            "customizations" => account_for_tools(ledger, node),
            "dockerComposeFile" | "features" | "service" => {
                written::record_if_from_host(ledger, key, node);
            }
            // It decides whether the image's entrypoint runs.
            "overrideCommand" if node.as_flag() == Some(file.uses_compose()) => {
                ledger.exact(key, &node.plain(), origin);
            }
            "mounts" => node.items().iter().for_each(|mount| account_for_fields(ledger, mount)),
            "secrets" => {
                for Entry { key: name, origin, .. } in node.members() {
                    let (name, origin) = (name.clone(), origin.clone());
                    ledger.variables.push(Variable { from_host: vec![name.clone()], name, origin });
                }
            }
            "updateRemoteUserUID" if node.as_flag() == Some(false) => {
                ledger.guard(key, "false", origin);
            }
            _ => {}
        }
    }
    account_for_first_user(builder, &file.document);
}

/// The probe runs as the remote user, and so does not see whom the container's first process has.
fn account_for_first_user(builder: &mut PostureBuilder, document: &Node) {
    let Some(described) = &builder.import.devcontainer else { return };
    let Some(user) = described.container_user.as_ref().filter(|_| described.names_remote_user)
    else {
        return;
    };
    let origin = document.origin_of("containerUser");
    match user.split(':').next() {
        Some("0" | "root") => builder.ledger.grant("containerUser", "root", origin),
        _ => builder.ledger.guard("containerUser", "not root", origin),
    }
}

/// Today's tools pass on these three fields of a mount alone.
fn account_for_fields(ledger: &mut Ledger, mount: &Node) {
    for Entry { key, node, origin } in mount.members() {
        if !["source", "target", "type"].contains(&key.as_str()) {
            ledger.exact(&format!("mounts.{key}"), &node.plain(), origin);
        }
    }
}

fn on_the_host(key: &str, command: &Node) -> Untried {
    let note = format!("`{key}` was not run, since it would run on the host");
    Untried::new(key, note, &command.origin).running_outside().locked_as(written::checksum(command))
}

fn account_for_build(ledger: &mut Ledger, build: &Node) {
    for Entry { key, node, origin } in build.members() {
        let name = format!("build.{key}");
        match key.as_str() {
            "context" => locked::build_context(ledger, node, &origin.folder()),
            "args" => written::record_if_from_host(ledger, &name, node),
            _ if harmless::has(Format::Devcontainer, &["build", key]) => {}
            _ => ledger.grant(&name, &written::checksum(node), origin),
        }
    }
}

/// A tool may do anything with its part, as Codespaces widens a token or an editor starts a server.
fn account_for_tools(ledger: &mut Ledger, tools: &Node) {
    for tool in tools.members() {
        let mut rest = tool.node.clone();
        for Entry { key, .. } in tool.node.members() {
            if harmless::has(Format::Devcontainer, &["customizations", &tool.key, key]) {
                rest.remove(key);
            }
        }
        if rest.is_table() && rest.members().is_empty() {
            continue;
        }
        let name = format!("customizations.{}", tool.key);
        let note = format!("`{name}` is for that tool to apply, and was not tried");
        let untried = Untried::new(name, note, &tool.origin).locked_as(written::checksum(&rest));
        ledger.untried.push(untried);
    }
}

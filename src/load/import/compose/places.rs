//! Gives what Compose printed the places that it has in the user's files, since Compose does not
//! say.

use crate::load::document::{Content, Node};
use crate::model::mount::short_parts;
use crate::model::origin::Origin;

/// `written` are the nodes that stand for `resolved` in the files, the one that wins first. What
/// stands in none of them is said to be at the nearest key above it.
pub fn place(resolved: &mut Node, written: &[&Node], above: &Origin) {
    resolved.origin = written.first().map_or(above, |node| &node.origin).clone();
    let origin = resolved.origin.clone();
    match &mut resolved.content {
        Content::Table(entries) => {
            for entry in entries {
                let own = Vec::from_iter(written.iter().filter_map(|it| member(it, &entry.key)));
                place(&mut entry.node, &own, &origin);
                entry.origin = entry.node.origin.clone();
            }
        }
        Content::List(items) => {
            for item in items {
                let mut all = written.iter().flat_map(|list| list.items());
                let own = all.find(|candidate| is_same_item(candidate, item));
                place(item, own.as_slice(), &origin);
                keep_short_source(item, own);
            }
        }
        Content::Text(_) => {
            if let Some(text) = written.first().and_then(|node| node.as_text()) {
                resolved.written = Some(text.into());
            }
        }
        _ => {}
    }
}

/// Compose prints a table for what may be written as a list of `NAME` or `NAME=VALUE`.
fn member<'a>(written: &'a Node, key: &str) -> Option<&'a Node> {
    if !written.is_list() {
        return written.members().iter().find(|entry| entry.key == key).map(|entry| &entry.node);
    }
    let name_of = |item: &'a Node| item.as_text()?.split('=').next();
    written.items().iter().rfind(|item| name_of(item) == Some(key))
}

fn is_same_item(written: &Node, resolved: &Node) -> bool {
    if !resolved.is_table() {
        return written.plain() == resolved.plain();
    }
    // Only a mount has a type. It is known by its target, and a secret or a device by its source.
    let end = if resolved.get("type").is_some() { "target" } else { "source" };
    let Some(wanted) = resolved.text_of(end) else { return false };
    let own = match (written.as_text().map(short_parts).as_deref(), end) {
        (Some([_, target, ..]), "target") => Some(*target),
        (Some([first, ..]), _) => Some(*first),
        _ => written.text_of(end),
    };
    own.is_some_and(|own| own.trim_end_matches('/') == wanted.trim_end_matches('/'))
}

fn keep_short_source(resolved: &mut Node, written: Option<&Node>) {
    let Some(short) = written.and_then(Node::as_text) else { return };
    if let (Some(source), [written, _, ..]) = (resolved.get_mut("source"), &short_parts(short)[..])
    {
        source.written = Some((*written).into());
    }
}

//! Writes a changed object back into its YAML file, and leaves all else as it was, comments too.

use std::ops::Range;
use std::sync::Arc;

use serde_json::Value as Json;

use crate::causes::pod::field::{entry_in_flow, in_flow};
use crate::load::document::{Content, Entry, Node, yaml};
use crate::load::manifest::WrittenPod;
use crate::model::origin::Source;

pub struct Rewritten {
    /// The whole file.
    pub text: String,
    /// Only the lines that change, since those around them may hold secrets.
    pub shown: String,
}

struct Splice {
    old: Range<usize>,
    new: String,
}

struct Rewriter<'a> {
    text: &'a str,
    splices: Vec<Splice>,
}

pub fn manifest(pod: &WrittenPod, object: &Json) -> Rewritten {
    let source = &pod.object.origin.source;
    let old = pod.object.to_json();
    let mut wanted = Vec::from_iter(pod.documents.iter().map(Node::to_json));
    for document in &mut wanted {
        if *document == old {
            *document = object.clone();
        } else if let Some(Json::Array(items)) = document.get_mut("items")
            && let Some(item) = items.iter_mut().find(|item| **item == old)
        {
            *item = object.clone();
        }
    }
    // An anchor may stand for other places too, so the outcome is read again.
    let in_place = edited(&source.text, &pod.object, object);
    let Some(text) = in_place.filter(|text| read(text).as_ref() == Some(&wanted)) else {
        let documents = Vec::from_iter(wanted.iter().map(|document| format!("{document:#}\n")));
        let shown = format!(
            "# The way {} is written keeps it from being edited in place. Make the changes by hand,\n\
             # or have --output write it anew, without its comments and anchors.\n",
            source.name
        );
        let start = if documents.len() > 1 { "---\n" } else { "" };
        return Rewritten { text: format!("{start}{}", documents.join("---\n")), shown };
    };
    let mut options = diffy::DiffOptions::new();
    options.set_original_filename(source.name.clone()).set_modified_filename(source.name.clone());
    let shown = options.set_context_len(0).create_patch(&source.text, &text).to_string();
    Rewritten { text, shown }
}

fn read(text: &str) -> Option<Vec<Json>> {
    let source = Arc::new(Source { name: String::new(), path: None, text: text.into() });
    Some(yaml::documents(&source).ok()?.iter().map(Node::to_json).collect())
}

fn edited(text: &str, old: &Node, new: &Json) -> Option<String> {
    // JSON has to stay JSON.
    if text.trim_start().starts_with('{') {
        return None;
    }
    let mut text = text.to_owned();
    if !text.ends_with('\n') {
        text.push('\n');
    }
    let mut rewriter = Rewriter { text: &text, splices: Vec::new() };
    rewriter.table(old.members(), new)?;
    let mut splices = rewriter.splices;
    // Of two at one place, the inner one was made first, and so comes first.
    splices.sort_by_key(|splice| splice.old.start);
    let mut result = String::new();
    let mut done = 0;
    for Splice { old, new } in splices {
        result += text.get(done..old.start)?;
        result += &new;
        done = old.end;
    }
    Some(result + text.get(done..)?)
}

fn column(text: &str, at: usize) -> usize {
    at - line_start(text, at)
}

fn line_start(text: &str, at: usize) -> usize {
    text.get(..at).and_then(|before| before.rfind('\n')).map_or(0, |end| end + 1)
}

/// The same item of a list, before and after.
fn is_same(old: &Json, new: &Json) -> bool {
    let telling = ["mountPath", "name"].into_iter().find(|key| old.get(key).is_some());
    telling.map_or(old == new, |key| old[key] == new[key])
}

/// In block style, but for the items of lists.
fn in_block(key: &str, value: &Json, indent: usize) -> String {
    let margin = " ".repeat(indent);
    let inner: String = match value {
        Json::Object(entries) => {
            entries.iter().map(|(key, value)| in_block(key, value, indent + 2)).collect()
        }
        Json::Array(items) if items.iter().any(Json::is_object) => {
            items.iter().map(|item| format!("{margin}  - {}\n", in_flow(item))).collect()
        }
        _ => String::new(),
    };
    match inner.is_empty() {
        true => format!("{margin}{}\n", entry_in_flow(key, value)),
        false => format!("{margin}{}:\n{inner}", in_flow(&key.into())),
    }
}

impl Rewriter<'_> {
    fn replace(&mut self, old: Range<usize>, new: String) {
        self.splices.push(Splice { old, new });
    }

    /// The key, or the dash, at `start` with all its lines.
    fn remove_block(&mut self, start: usize) -> Option<()> {
        self.replace(line_start(self.text, start)..self.end_of_block(start)?, String::new());
        Some(())
    }

    /// `start` is where the value's own text begins.
    fn value(&mut self, old: &Node, new: &Json, start: usize) -> Option<()> {
        if old.to_json() == *new {
            return Some(());
        }
        let is_flow = self.text.get(start..)?.starts_with(['{', '[']);
        let keeps_its_members = match (&old.content, new) {
            (Content::Table(entries), Json::Object(wanted)) => {
                entries.iter().map(|entry| &entry.key).eq(wanted.keys())
            }
            (Content::List(items), Json::Array(wanted)) => {
                items.len() == wanted.len()
                    && items.iter().zip(wanted).all(|(old, new)| is_same(&old.to_json(), new))
            }
            _ => false,
        };
        match &old.content {
            Content::Table(entries) if keeps_its_members || !is_flow => self.table(entries, new),
            Content::List(items) if keeps_its_members || !is_flow => self.list(items, new),
            _ => {
                self.replace(start..self.end_in_flow(start)?, in_flow(new));
                Some(())
            }
        }
    }

    fn table(&mut self, entries: &[Entry], new: &Json) -> Option<()> {
        let text = self.text;
        let wanted = new.as_object()?;
        // The dash of a list's item may stand before the first key, and has to stay.
        let first = entries.first().map_or(0, |entry| entry.origin.span.start);
        let mut follows_a_dash = text.get(line_start(text, first)..first)?.contains('-');
        for (place, Entry { key, node, origin }) in entries.iter().enumerate() {
            let start = origin.span.start;
            let Some(value) = wanted.get(key) else {
                match entries.get(place + 1) {
                    Some(next) if follows_a_dash => {
                        self.replace(start..next.origin.span.start, String::new())
                    }
                    _ => self.remove_block(start)?,
                }
                continue;
            };
            follows_a_dash = false;
            let colon = origin.span.end + text.get(origin.span.end..)?.find(':')? + 1;
            let rest = &text[colon..];
            let is_blank = rest.trim_start_matches(' ').starts_with(['\n', '#']);
            if node.is_null() && is_blank && !value.is_null() {
                self.replace(colon..colon, format!(" {}", in_flow(value)));
            } else {
                self.value(node, value, colon + rest.len() - rest.trim_start().len())?;
            }
        }
        for (key, value) in
            wanted.iter().filter(|(key, _)| entries.iter().all(|it| it.key != **key))
        {
            let last = entries.iter().map(|entry| entry.origin.span.start).max()?;
            let end = self.end_of_block(last)?;
            self.replace(end..end, in_block(key, value, column(text, last)));
        }
        Some(())
    }

    fn list(&mut self, items: &[Node], new: &Json) -> Option<()> {
        let text = self.text;
        let mut wanted = Vec::from_iter(new.as_array()?);
        let dash_of = |item: &Node| text.get(..item.origin.span.start)?.rfind('-');
        for item in items {
            match wanted.iter().position(|new| is_same(&item.to_json(), new)) {
                Some(place) => self.value(item, wanted.remove(place), item.origin.span.start)?,
                None => self.remove_block(dash_of(item)?)?,
            }
        }
        for item in wanted {
            let dash = dash_of(items.last()?)?;
            let end = self.end_of_block(dash)?;
            self.replace(
                end..end,
                format!("{}- {}\n", " ".repeat(column(text, dash)), in_flow(item)),
            );
        }
        Some(())
    }

    /// Past the last line that belongs to the key, or to the dash, at `start`.
    fn end_of_block(&self, start: usize) -> Option<usize> {
        let rest = self.text.get(start..)?;
        let indent = column(self.text, start);
        let mut lines = rest.split_inclusive('\n');
        let mut end = start + lines.next()?.len();
        let mut next = end;
        for line in lines {
            let words = line.trim_start();
            let own = line.len() - words.len();
            next += line.len();
            if words.is_empty() || words.starts_with('#') {
                continue;
            }
            // A key's list need not be indented.
            let is_its_item = !rest.starts_with('-') && own == indent && words.starts_with("- ");
            if own <= indent && !is_its_item {
                break;
            }
            end = next;
        }
        Some(end)
    }

    /// Past the scalar, or the brackets, at `start`.
    fn end_in_flow(&self, start: usize) -> Option<usize> {
        let mut depth = 0;
        let mut until = None;
        let mut previous = ' ';
        for (offset, letter) in self.text[start..].char_indices() {
            let is_word_start = previous.is_whitespace() || "[{,:".contains(previous);
            match (until, letter) {
                (Some('"'), _) if previous == '\\' => {}
                (Some(closing), _) => until = Some(closing).filter(|closing| *closing != letter),
                (None, '"' | '\'') if is_word_start => until = Some(letter),
                (None, ',' | ']' | '}' | ' ' | '\n') if depth == 0 => return Some(start + offset),
                (None, '#') if previous.is_whitespace() => until = Some('\n'),
                (None, '[' | '{') => depth += 1,
                (None, ']' | '}') => depth -= 1,
                _ => {}
            }
            previous = letter;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::load::document::source_of;

    fn rewritten(text: &str, change: impl Fn(&mut Json)) -> Rewritten {
        let documents = yaml::documents(&source_of("pod.yaml", text)).unwrap();
        let spec = documents.last().unwrap().origin_of("spec");
        let pod = WrittenPod::in_manifest(spec, "app").unwrap();
        let mut object = pod.object.to_json();
        change(&mut object["spec"]);
        manifest(&pod, &object)
    }

    #[test]
    fn all_that_does_not_change_stays_as_it_was_written() {
        let old = "kind: Secret # é
---
spec:
  hostPID: true
  # The shop.
  containers:
  - securityContext:
      privileged: true # for now
      runAsUser: 0 # too
      capabilities: { add: ['SYS_ADMIN', KILL] }
    name: app
    resources:
    volumeMounts:
      - name: a
        mountPath: /a

      # The workspace.
      - {name: b, mountPath: \"/b\"}
  hostIPC: true";
        let new = "kind: Secret # é
---
spec:
  # The shop.
  containers:
  - securityContext:
      runAsUser: 7 # too
      capabilities: { add: [KILL] }
      seccompProfile:
        type: RuntimeDefault
    name: app
    resources: {limits: {memory: \"1Mi\"}}
    volumeMounts:

      # The workspace.
      - {name: b, mountPath: /b, readOnly: true}
      - {name: c, mountPath: /c}
  volumes:
    - {name: c, emptyDir: {}}
";
        let outcome = rewritten(old, |spec| *spec = read(new).unwrap()[1]["spec"].take());
        assert_eq!(outcome.text, new);
        assert!(outcome.shown.contains("-  hostPID: true\n") && !outcome.shown.contains("Secret"));
    }

    #[test]
    fn a_change_never_reaches_another_place_through_an_anchor() {
        let old = "spec:
  containers:
    - { name: other, securityContext: &same { runAsUser: 0 } }
    - { name: app, securityContext: *same }";
        let outcome =
            rewritten(old, |spec| spec["containers"][1]["securityContext"]["runAsUser"] = json!(7));
        let containers = &read(&outcome.text).unwrap()[0]["spec"]["containers"];
        assert_eq!([0, 1].map(|it| &containers[it]["securityContext"]["runAsUser"]), [0, 7]);
    }
}

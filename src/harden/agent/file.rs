//! Changes settings in a file of JSON or TOML, and keeps everything else in it as it was.

use anyhow::Context;
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use toml_edit::{DocumentMut, Item, TableLike};

use crate::load::source;
use crate::model::config::AgentSetting;
use crate::model::origin::Source;

/// In `added`, a table is merged, a list gives the items that are missing, and any other value
/// replaces the one that is there.
pub fn changed(
    file: &Source,
    text: &str,
    removed: &[&AgentSetting],
    added: &toml::Table,
) -> anyhow::Result<String> {
    let unreadable = || format!("cannot change {}", file.name);
    if file.path.as_deref().is_some_and(source::is_toml) {
        let heading = opening_comment(text);
        // In a file with no key, it would end up below the new ones.
        let keys = if heading == text && text.ends_with('\n') { "" } else { text };
        let mut document: DocumentMut = keys.parse().with_context(unreadable)?;
        for setting in removed {
            remove_from_toml(document.as_table_mut(), &setting.keys, &setting.value);
        }
        add_to_toml(document.as_item_mut(), added);
        // It hangs on the first key, and is about the whole file.
        let text = document.to_string();
        return Ok(if text.contains(heading) { text } else { format!("{heading}{text}") });
    }
    let root = CstRootNode::parse(text, &ParseOptions::default()).with_context(unreadable)?;
    let top = root.object_value_or_set();
    for setting in removed {
        remove_from_json(&top, &setting.keys, &setting.value);
    }
    add_to_json(&top, added);
    Ok(root.to_string())
}

fn opening_comment(text: &str) -> &str {
    let lines =
        text.split_inclusive('\n').take_while(|it| it.starts_with('#') || it.trim().is_empty());
    &text[..lines.map(str::len).sum()]
}

/// With the line endings that the file has on disk.
pub fn saved_like(file: &Source, text: &str) -> String {
    let on_disk = file.path.as_ref().and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
    if on_disk.contains(&b'\r') { text.replace('\n', "\r\n") } else { text.into() }
}

/// A list or a table that is left empty goes too.
fn remove_from_json(object: &CstObject, keys: &[String], value: &str) {
    let Some((key, rest)) = keys.split_first() else { return };
    let Some(property) = object.get(key) else { return };
    let is_empty = if let Some(inner) = property.object_value() {
        remove_from_json(&inner, rest, value);
        inner.properties().is_empty()
    } else if let Some(list) = property.array_value() {
        for item in list.elements() {
            if item.to_serde_value().is_some_and(|item| item == value) {
                item.remove();
            }
        }
        list.elements().is_empty()
    } else {
        true
    };
    if is_empty {
        property.remove();
    }
}

fn add_to_json(object: &CstObject, added: &toml::Table) {
    for (key, value) in added {
        match (value, object.get(key)) {
            (toml::Value::Table(inner), _) => add_to_json(&object.object_value_or_set(key), inner),
            (toml::Value::Array(items), _) => {
                let list = object.array_value_or_set(key);
                for item in items {
                    let wanted = serde_json::to_value(item).ok();
                    if list.elements().iter().all(|there| there.to_serde_value() != wanted) {
                        list.append(json_value(item));
                    }
                }
            }
            (_, Some(property)) => property.set_value(json_value(value)),
            (_, None) => _ = object.append(key, json_value(value)),
        }
    }
}

fn json_value(value: &toml::Value) -> CstInputValue {
    match value {
        toml::Value::String(text) => CstInputValue::String(text.clone()),
        toml::Value::Boolean(flag) => CstInputValue::Bool(*flag),
        toml::Value::Table(table) => CstInputValue::Object(
            table.iter().map(|(key, it)| (key.clone(), json_value(it))).collect(),
        ),
        other => CstInputValue::Number(other.to_string()),
    }
}

fn remove_from_toml(table: &mut dyn TableLike, keys: &[String], value: &str) {
    let Some((key, rest)) = keys.split_first() else { return };
    let Some(item) = table.get_mut(key) else { return };
    let is_empty = if let Some(inner) = item.as_table_like_mut() {
        remove_from_toml(inner, rest, value);
        inner.is_empty()
    } else if let Some(list) = item.as_array_mut() {
        list.retain(|item| item.as_str() != Some(value));
        list.is_empty()
    } else {
        true
    };
    if is_empty {
        table.remove(key);
    }
}

fn add_to_toml(parent: &mut Item, added: &toml::Table) {
    // A new table is written the way that the one around it is.
    let new_table = match parent.as_table() {
        Some(around) => {
            let mut table = toml_edit::Table::new();
            table.set_implicit(true);
            table.set_dotted(around.is_dotted());
            Item::Table(table)
        }
        None => Item::Value(toml_edit::InlineTable::new().into()),
    };
    let Some(table) = parent.as_table_like_mut() else { return };
    for (key, value) in added {
        match value {
            toml::Value::Table(inner) => {
                add_to_toml(table.entry(key).or_insert(new_table.clone()), inner);
            }
            toml::Value::Array(items) => {
                let there = table.entry(key).or_insert(toml_edit::value(toml_edit::Array::new()));
                let Some(list) = there.as_array_mut() else { continue };
                for item in items {
                    if list.iter().all(|there| there.as_str() != item.as_str()) {
                        list.push(toml_value(item));
                    }
                }
            }
            _ => {
                let mut new = toml_value(value);
                if let Some(old) = table.get(key).and_then(Item::as_value) {
                    *new.decor_mut() = old.decor().clone();
                }
                *table.entry(key).or_insert(Item::None) = Item::Value(new);
            }
        }
    }
}

fn toml_value(value: &toml::Value) -> toml_edit::Value {
    value.to_string().parse().expect("a value of TOML is written as one")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::config::WrittenAs;
    use crate::model::origin::Origin;

    fn change(name: &str, text: &str, removed: (&str, &str), added: &str) -> String {
        let file = Source { name: name.into(), path: Some(name.into()), text: text.into() };
        let setting = AgentSetting {
            keys: removed.0.split('.').map(String::from).collect(),
            value: removed.1.into(),
            is_text: true,
            is_item: true,
            is_in_force: true,
            is_in_lock_1: true,
            base: "/".into(),
            origin: Origin::named("test"),
            written_as: WrittenAs::Key,
        };
        changed(&file, text, &[&setting], &toml::from_str(added).unwrap()).unwrap()
    }

    #[test]
    fn json_keeps_its_layout_and_gains_no_item_twice() {
        let text =
            "{\n\t\"model\":  \"x\",\n\t\"a\": {\n\t\t\"list\": [\"two\", \"one\"]\n\t}\n}\n";
        assert_eq!(
            change("a.json", text, ("a.list", "one"), "a = { list = ['two', 'three'], on = true }"),
            "{\n\t\"model\":  \"x\",\n\t\"a\": {\n\t\t\"list\": [\"two\", \"three\"],\n\t\t\"on\": true\n\t}\n}\n"
        );
    }

    #[test]
    fn a_comment_that_is_all_of_a_file_stays_at_its_top() {
        assert_eq!(change("a.toml", "# Ours.\n", ("none", ""), "a = 1"), "# Ours.\na = 1\n");
    }

    #[test]
    fn toml_keeps_its_comments_and_its_way_of_writing_tables() {
        let text = "# Ours.\nmode = 'a' # why\nold.roots = ['x']\nin = { a = 1 }\n\n[t]\nk = 1\n";
        assert_eq!(
            change("a.toml", text, ("old.roots", "x"), "mode = 'b'\nin.b.c = 2\nt.u.'~' = 'deny'"),
            "# Ours.\nmode = \"b\" # why\nin = { a = 1 , b = { c = 2 } }\n\n[t]\nk = 1\n\n[t.u]\n\"~\" = \"deny\"\n"
        );
    }
}

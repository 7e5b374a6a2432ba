//! Writes verdicts into a target's file, and changes nothing else in it.

use std::path::Path;

use toml_edit::{DocumentMut, InlineTable, Item, Key, Table, TableLike, Value};

use super::cells::Record;
use crate::load::source;
use crate::model::origin::Origin;
use crate::model::results::Cell;
use crate::model::verdict::{Acceptance, Verdict};

pub struct Edited {
    pub text: String,
    pub diff: String,
}

pub fn of_file(
    path: &Path,
    records: &[&Record],
    why: Option<&Acceptance>,
    notes_lock: bool,
) -> anyhow::Result<Edited> {
    // Read again, so that an edit made during the run is not lost.
    let before = match notes_lock && !path.exists() {
        true => Origin::named(source::shown(path)).source,
        false => source::read(path).map_err(|problem| anyhow::anyhow!(problem.message))?,
    };
    let mut document: DocumentMut = before.text.parse()?;
    if notes_lock && record(&mut document, &["settings".into()], "lock", true.into()).is_none() {
        anyhow::bail!("{} changed during the run", before.name);
    }
    for Record { table, cell, .. } in records {
        if record(&mut document, table, &cell.id, expectation(cell, why)).is_none() {
            anyhow::bail!("{} changed during the run", before.name);
        }
    }
    let after = with_comments_in_place(&before.text, &document.to_string());
    let mut options = diffy::DiffOptions::new();
    options.set_original_filename(before.name.clone()).set_modified_filename(before.name.clone());
    let patch = options.create_patch(&before.text, &after);
    let diff =
        diffy::PatchFormatter::new().suppress_blank_empty(false).fmt_patch(&patch).to_string();
    Ok(Edited { text: as_saved(&std::fs::read(path).unwrap_or_default(), &after), diff })
}

fn expectation(cell: &Cell, why: Option<&Acceptance>) -> Value {
    let word = cell.expected.to_string().to_lowercase();
    let mut table = InlineTable::from_iter([("verdict", &word)]);
    if cell.verdict == Verdict::Open
        && let Some(Acceptance { reason, expires }) = why.or(cell.accepted.as_ref())
    {
        table.insert("reason", reason.into());
        if let Some(Ok(day)) = expires.map(|day| day.to_string().parse::<toml_edit::Datetime>()) {
            table.insert("expires", day.into());
        }
    }
    if let Some(why) = &cell.unproved {
        table.insert("unproved", why.into());
    }
    if table.len() == 1 { word.into() } else { table.into() }
}

/// A new table lands straight after the last key of the one before it. The comments that followed
/// that key are put back, so that a key which is commented out stays in its table.
fn with_comments_in_place(before: &str, after: &str) -> String {
    let mut lines = Vec::from_iter(after.split_inclusive('\n'));
    for header in (1..lines.len()).rev() {
        if is_header(lines[header]) && !before.contains(lines[header].trim_end()) {
            lift_comments(&mut lines, header);
        }
    }
    lines.iter().map(|line| line.strip_suffix('\n').unwrap_or(line).to_owned() + "\n").collect()
}

fn is_header(line: &str) -> bool {
    line.starts_with('[')
}

fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with('#')
}

/// Moves the comments that follow a table's keys above its header.
fn lift_comments(lines: &mut [&str], header: usize) {
    let keys =
        lines[header + 1..].iter().take_while(|line| !is_comment(line) && line.contains('='));
    let table_end = header + 1 + keys.count();
    let comments = lines[table_end..].iter().take_while(|line| is_comment(line)).count();
    // Those that stand right above a table are about it.
    if lines.get(table_end + comments).is_some_and(|next| is_header(next)) {
        return;
    }
    let table_start = if lines[header - 1].trim().is_empty() { header - 1 } else { header };
    lines[table_start..table_end + comments].rotate_right(comments);
}

/// Gives the text the line ends and the byte-order mark that the file had.
pub fn as_saved(original: &[u8], text: &str) -> String {
    let mark = if encoding_rs::Encoding::for_bom(original).is_some() { "\u{feff}" } else { "" };
    let line_end =
        if encoding_rs::UTF_8.decode(original).0.contains("\r\n") { "\r\n" } else { "\n" };
    mark.to_owned() + &text.replace('\n', line_end)
}

/// `path` leads to the table. None if something else stands in its way.
fn record(document: &mut DocumentMut, path: &[String], id: &str, mut value: Value) -> Option<()> {
    let mut item = document.as_item_mut();
    for name in path {
        item = table_in(item, name)?;
    }
    let table = item.as_table_like_mut()?;
    if let Some(entry) = find(table, id) {
        *value.decor_mut() = entry.as_value().map(|old| old.decor().clone()).unwrap_or_default();
        *entry = Item::Value(value);
        return Some(());
    }
    table.entry_format(&Key::new(id)).or_insert(Item::Value(value));
    if let Some(inline) = item.as_inline_table_mut()
        && !inline.to_string().contains('\n')
    {
        inline.fmt();
    }
    Some(())
}

/// The table of that name, however it is spelled. One that is missing is made.
fn table_in<'a>(parent: &'a mut Item, name: &str) -> Option<&'a mut Item> {
    let empty = if parent.is_inline_table() {
        Item::Value(InlineTable::new().into())
    } else {
        let mut table = Table::new();
        table.set_implicit(true);
        Item::Table(table)
    };
    let parent = parent.as_table_like_mut()?;
    let mut key = name.to_owned();
    // The name of a target or of a row has only one spelling.
    let is_ours = ["expect", "expect_for", "settings", "targets"].contains(&name);
    if is_ours && !parent.contains_key(name) {
        let mut keys = parent.iter().map(|(key, _)| key);
        key = keys.find(|key| key.to_lowercase().replace('-', "_") == name).unwrap_or(name).into();
    }
    Some(parent.entry(&key).or_insert(empty))
}

/// An id may be one quoted key, or unquoted and so a path of nested tables.
fn find<'a>(table: &'a mut dyn TableLike, id: &str) -> Option<&'a mut Item> {
    if table.contains_key(id) {
        return table.get_mut(id);
    }
    let (head, rest) = id.split_once('.')?;
    find(table.get_mut(head)?.as_table_like_mut()?, rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recorded(text: &str, path: &[&str]) -> String {
        let mut document: DocumentMut = text.parse().unwrap();
        let path = Vec::from_iter(path.iter().copied().map(String::from));
        record(&mut document, &path, "net.nic", "open".into()).unwrap();
        with_comments_in_place(text, &document.to_string())
    }

    #[test]
    fn an_expectation_is_changed_where_it_stands_in_any_spelling() {
        for text in [
            "[expect]\n'net.nic' = \"any\" # why\n",
            "Expect.net.nic = \"any\"\n",
            "expect = { net.nic = \"any\", b = 'any' }\n",
        ] {
            assert_eq!(recorded(text, &["expect"]), text.replace("\"any\"", "\"open\""));
        }
    }

    #[test]
    fn one_rows_expectation_is_not_written_into_anothers_table() {
        let text = "[expect_for.task-1]\n";
        let after = recorded(text, &["expect_for", "task_1"]);
        assert_eq!(after, format!("{text}\n[expect_for.task_1]\n\"net.nic\" = \"open\"\n"));
    }

    #[test]
    fn a_key_that_is_commented_out_stays_in_its_table() {
        let after = recorded("[targets.a]\nuser = '1'\n# cpus = 1\n", &["targets", "a", "expect"]);
        let expected =
            "[targets.a]\nuser = '1'\n# cpus = 1\n\n[targets.a.expect]\n\"net.nic\" = \"open\"\n";
        assert_eq!(after, expected);
    }
}

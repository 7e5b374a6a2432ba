//! Writes verdicts into a target's file, and changes nothing else in it.

use std::path::Path;

use toml_edit::{DocumentMut, InlineTable, Item, Key, Table, TableLike, Value};

use crate::load::source;
use crate::model::results::Cell;
use crate::model::target::Target;
use crate::model::verdict::{Acceptance, Verdict};

/// The file's new text, and the difference.
pub fn of_file<'a>(
    path: &Path,
    cells: impl IntoIterator<Item = (&'a Target, &'a Cell)>,
    why: Option<&Acceptance>,
) -> anyhow::Result<(String, String)> {
    // Read again, so that an edit made during the run is not lost.
    let before = source::read(path).map_err(|problem| anyhow::anyhow!(problem.message))?;
    let mut document: DocumentMut = before.text.parse()?;
    cells.into_iter().try_for_each(|(target, cell)| {
        record(&mut document, target, &cell.id, expectation(cell, why))
            .ok_or_else(|| anyhow::anyhow!("{} changed during the run", before.name))
    })?;
    let after = with_comments_in_place(&before.text, &document.to_string());
    let mut options = diffy::DiffOptions::new();
    options.set_original_filename(before.name.clone()).set_modified_filename(before.name.clone());
    let diff = options.create_patch(&before.text, &after);
    let diff =
        diffy::PatchFormatter::new().suppress_blank_empty(false).fmt_patch(&diff).to_string();
    Ok((as_saved(&std::fs::read(path)?, after), diff))
}

fn expectation(cell: &Cell, why: Option<&Acceptance>) -> Value {
    let word = cell.expected.to_string().to_lowercase();
    let mut table = InlineTable::from_iter([("verdict", &word)]);
    if let Some(why) = why.or(cell.accepted.as_ref()).filter(|_| cell.verdict == Verdict::Open) {
        let day = why.expires.and_then(|day| day.to_string().parse::<toml_edit::Datetime>().ok());
        table.extend([("reason", &why.reason)]);
        table.extend(day.map(|day| ("expires", day)));
    }
    table.extend(cell.unproved.as_ref().map(|why| ("unproved", why)));
    if table.len() == 1 { word.into() } else { table.into() }
}

/// A new table lands straight after the last key of the one before it. The comments that followed
/// that key are put back, so that a key which is commented out stays in its table.
fn with_comments_in_place(before: &str, after: &str) -> String {
    let mut lines = Vec::from_iter(after.split_inclusive('\n'));
    let is_comment = |line: &&&str| line.trim_start().starts_with('#');
    for header in (1..lines.len()).rev() {
        if !lines[header].starts_with('[') || before.contains(lines[header].trim_end()) {
            continue;
        }
        let keys = lines[header + 1..].iter().take_while(|it| !is_comment(it) && it.contains('='));
        let end = header + 1 + keys.count();
        let comments = lines[end..].iter().take_while(is_comment).count();
        // Those that stand right above a table are about it.
        if lines.get(end + comments).is_none_or(|next| !next.starts_with('[')) {
            let start = header - usize::from(lines[header - 1].trim().is_empty());
            lines[start..end + comments].rotate_right(comments);
        }
    }
    lines.iter().map(|line| line.strip_suffix('\n').unwrap_or(line).to_owned() + "\n").collect()
}

/// Gives the text the line ends and the byte-order mark that the file had.
pub fn as_saved(original: &[u8], text: String) -> String {
    let mark = if encoding_rs::Encoding::for_bom(original).is_some() { "\u{feff}" } else { "" };
    let line_end =
        if encoding_rs::UTF_8.decode(original).0.contains("\r\n") { "\r\n" } else { "\n" };
    mark.to_owned() + &text.replace('\n', line_end)
}

fn record(document: &mut DocumentMut, target: &Target, id: &str, mut value: Value) -> Option<()> {
    let mut item = document.as_item_mut();
    for name in &target.expect_table {
        let inline = item.is_inline_table();
        let table = item.as_table_like_mut()?;
        let spelled = |key: &&str| key == name || key.to_lowercase().replace('-', "_") == *name;
        let keys = table.iter().map(|(key, _)| key).filter(spelled);
        let key = keys.max_by_key(|key| key == name).unwrap_or(name).to_owned();
        item = table.entry(&key).or_insert_with(|| {
            let mut table = Table::new();
            table.set_implicit(true);
            if inline { Item::Value(InlineTable::new().into()) } else { Item::Table(table) }
        });
    }
    let table = item.as_table_like_mut()?;
    if let Some(entry) = find(table, id) {
        let decor = entry.as_value().map(|old| old.decor().clone()).unwrap_or_default();
        *value.decor_mut() = decor;
        *entry = Item::Value(value);
    } else {
        table.entry_format(&Key::new(id)).or_insert(Item::Value(value));
        item.as_inline_table_mut()
            .into_iter()
            .filter(|table| !table.to_string().contains('\n'))
            .for_each(InlineTable::fmt);
    }
    Some(())
}

/// An id may be one quoted key, or unquoted and so a path of nested tables.
fn find<'a>(table: &'a mut dyn TableLike, id: &str) -> Option<&'a mut Item> {
    if table.contains_key(id) {
        return table.get_mut(id);
    }
    let (head, rest) = id.split_once('.')?;
    find(table.get_mut(head)?.as_table_like_mut()?, rest)
}

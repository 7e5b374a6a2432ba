//! `matrix accept`: writes proved verdicts into the targets' files, and changes nothing else in
//! them.

use std::path::PathBuf;

use clap::Args;
use indexmap::IndexMap;
use toml_edit::{DocumentMut, InlineTable, Item, Key, Table, TableLike, Value};

use super::options::{Measuring, Selection};
use super::print;
use super::session::Session;
use crate::exit::Exit;
use crate::judge::drift::{self, Concern};
use crate::load::problem::Problem;
use crate::load::source;
use crate::model::results::Cell;
use crate::model::target::Target;
use crate::model::verdict::{Expected, Verdict};
use crate::text::{count, printable};
use crate::{plan, report};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    measuring: Measuring,
}

pub async fn main(arguments: Arguments) -> anyhow::Result<Exit> {
    let project = arguments.selection.load(arguments.measuring.flags())?;
    let plan = plan::project(&project);
    let is_writable =
        |target: &Target| target.origin.source.path.as_deref().is_some_and(source::is_toml);
    if let Some(row) = plan.rows.iter().find(|row| !is_writable(&row.target)) {
        let fix = "give it a table in matrix.toml or a file in targets/, \
                   with `extends` or `from`, and accept that";
        let message = format!("`{}` has no target file to write to", row.target.key);
        return Err(Problem::new(message).fix(fix).into());
    }
    let results = Session::once(&project, &plan).await?;
    let mut exit =
        if drift::measured_nothing(&results) { Exit::NotMeasured } else { Exit::AsExpected };
    let mut changes: IndexMap<PathBuf, IndexMap<_, (&Target, &Cell)>> = IndexMap::new();
    let by_key: IndexMap<_, _> =
        plan.rows.iter().map(|row| (&*row.target.key, &*row.target)).collect();
    let unmeasured =
        |concern| if concern == Concern::Warning { Exit::AsExpected } else { Exit::NotMeasured };
    for row in &results.targets {
        let target = by_key[row.target_key()];
        // All the nodes of a fleet have the one `[expect]`.
        let is_disputed = |cell: &Cell| {
            let mut fleet = results.targets.iter().filter(|other| other.target_key() == target.key);
            fleet.any(|other| other.cell(&cell.id).is_none_or(|own| own.verdict != cell.verdict))
        };
        if let Some(concern) = drift::of_row(row) {
            let reason = row.about.reason.as_deref().unwrap_or_default();
            print::say(format!("{} was not measured: {reason}", row.key));
            exit = exit.worst(unmeasured(concern));
            continue;
        }
        for (cell, concern) in row.cells().filter_map(|cell| Some((cell, drift::of_cell(cell)?))) {
            let (why, outcome) = match concern {
                _ if !cell.verdict.is_proved() => (cell.evidence.as_str(), unmeasured(concern)),
                _ if row.about.requirements.contains(cell) => {
                    ("the target says that this has to keep working", Exit::Drift)
                }
                _ if cell.expired && cell.verdict == Verdict::Open => (
                    "its acceptance has expired, and a new date is for a person to give",
                    Exit::Drift,
                ),
                _ if is_disputed(cell) => (
                    "its nodes disagree; give each group a target of its own, with `nodes`",
                    Exit::Drift,
                ),
                _ => {
                    let file = target.origin.source.path.clone().unwrap_or_default();
                    let in_file = changes.entry(file).or_default();
                    in_file.insert((&target.key, &cell.id), (target, cell));
                    continue;
                }
            };
            let Cell { id, verdict, .. } = cell;
            print::say(format!("Not accepted: {id} on {} is {verdict}: {why}", row.key));
            exit = exit.worst(outcome);
        }
    }
    let mut edits = Vec::new();
    for (path, cells) in &changes {
        // Read again, so that an edit made during the run is not lost.
        let before = source::read(path).map_err(|problem| anyhow::anyhow!(problem.message))?;
        let mut document: DocumentMut = before.text.parse()?;
        cells.values().try_for_each(|(target, cell)| {
            record(&mut document, target, cell)
                .ok_or_else(|| anyhow::anyhow!("{} changed during the run", before.name))
        })?;
        let after = document.to_string();
        let mut options = diffy::DiffOptions::new();
        options
            .set_original_filename(before.name.clone())
            .set_modified_filename(before.name.clone());
        let diff = options.create_patch(&before.text, &after);
        let diff =
            diffy::PatchFormatter::new().suppress_blank_empty(false).fmt_patch(&diff).to_string();
        edits.push((path, as_saved(&std::fs::read(path)?, after), diff));
    }
    report::files::write_all(edits.iter().map(|(path, text, _)| (path.as_path(), text.as_str())))?;
    let lines = edits.iter().flat_map(|(.., diff)| diff.lines());
    let shown: String = lines.map(|line| printable(line) + "\n").collect();
    let total = count(changes.values().map(IndexMap::len).sum(), "change");
    print::result(format!("{shown}Accepted {total}.\n"))?;
    Ok(exit)
}

/// Gives the text the line ends and the byte-order mark that the file had.
fn as_saved(original: &[u8], text: String) -> String {
    let mark = if encoding_rs::Encoding::for_bom(original).is_some() { "\u{feff}" } else { "" };
    let line_end =
        if encoding_rs::UTF_8.decode(original).0.contains("\r\n") { "\r\n" } else { "\n" };
    mark.to_owned() + &text.replace('\n', line_end)
}

fn record(document: &mut DocumentMut, target: &Target, cell: &Cell) -> Option<()> {
    let word = if cell.verdict == Verdict::Open { Expected::Open } else { Expected::Blocked }
        .to_string()
        .to_lowercase();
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
    if let Some(entry) = find(table, &cell.id) {
        let decor = entry.as_value().map(|old| old.decor().clone()).unwrap_or_default();
        let mut value = Value::from(word);
        *value.decor_mut() = decor;
        *entry = Item::Value(value);
    } else {
        table.entry_format(&Key::new(&cell.id)).or_insert(Item::Value(word.into()));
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

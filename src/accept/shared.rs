//! What all the rows of one target have in common goes into its `[expect]`, once.

use super::Run;
use super::cells::{Record, Records};

/// Exceptions to a baseline stay with their rows.
pub fn fold<'a>(run: &Run<'a>, records: Records<'a>) -> Records<'a> {
    let mut folded = Records::new();
    for (&(key, id), record) in &records {
        let table = record.target.written_as.as_str();
        if folded.contains_key(&(table, id)) {
            continue;
        }
        if !is_shared(run, &records, record) {
            folded.insert((key, id), record.clone());
            continue;
        }
        let mut shared = Record { key: table, ..record.clone() };
        shared.table.truncate(shared.table.len() - ["expect_for", "ROW"].len());
        shared.table.push("expect".into());
        folded.insert((table, id), shared);
    }
    folded
}

fn is_shared(run: &Run, records: &Records, Record { target, cell, .. }: &Record) -> bool {
    if target.member.is_none() || target.within.is_some() {
        return false;
    }
    let mut rows = run.project.targets.iter().filter(|row| row.written_as == target.written_as);
    rows.all(|row| {
        let Some(other) = records.get(&(row.key.as_str(), cell.id.as_str())) else { return false };
        // An entry of the row's own would win over the shared one.
        let has_entry = row.expectations.iter().any(|entry| entry.pattern == cell.id);
        (other.cell.expected, &other.cell.unproved) == (cell.expected, &cell.unproved) && !has_entry
    })
}

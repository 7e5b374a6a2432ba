//! What changed from one run's results to another's, and whether for the worse.

use indexmap::{IndexMap, IndexSet};

use crate::model::results::{Cell, Change, Results, Row};
use crate::model::verdict::Verdict;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trend {
    Worse,
    Better,
    Neither,
}

pub struct Comparison<'a> {
    /// Between the machines that ran `matrix`.
    pub hosts: Vec<Difference>,
    /// Only those in which something changed.
    pub rows: Vec<RowChange<'a>>,
}

pub struct RowChange<'a> {
    pub old: Option<&'a Row>,
    pub new: Option<&'a Row>,
    pub hosts: Vec<Difference>,
    pub settings: Vec<Difference>,
    /// In what crosses the boundary, the wider first.
    pub exposure: Vec<Change>,
    /// The worse ones first.
    pub cells: Vec<CellChange<'a>>,
}

pub struct CellChange<'a> {
    pub id: &'a str,
    pub old: Option<&'a Cell>,
    pub new: Option<&'a Cell>,
    pub trend: Trend,
}

#[derive(PartialEq)]
pub struct Difference {
    pub name: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

impl Comparison<'_> {
    pub fn widenings(&self) -> usize {
        self.rows.iter().flat_map(|row| &row.exposure).filter(|change| change.wider).count()
    }

    pub fn count(&self, trend: Trend) -> usize {
        self.rows.iter().flat_map(|row| &row.cells).filter(|cell| cell.trend == trend).count()
    }
}

/// Rows are matched by key, except that two results of one row each are compared whatever the keys.
pub fn of<'a>(old: &'a Results, new: &'a Results) -> Comparison<'a> {
    let mut pairs: IndexMap<&str, (Option<&Row>, Option<&Row>)> = IndexMap::new();
    let are_single = old.targets.len() == 1 && new.targets.len() == 1;
    let key = |row: &'a Row| if are_single { "" } else { row.key.as_str() };
    old.targets.iter().for_each(|row| pairs.entry(key(row)).or_default().0 = Some(row));
    new.targets.iter().for_each(|row| pairs.entry(key(row)).or_default().1 = Some(row));
    let facts = |results: &Results| {
        let Results { kernel, docker, runsc, version, .. } = results;
        [("kernel", kernel), ("docker", docker), ("runsc", runsc), ("matrix", version)]
            .map(|(name, value)| (name.to_owned(), value.clone()))
            .into()
    };
    let hosts = differences(&facts(old), &facts(new));
    let rows = pairs.into_values().map(|(old, new)| row(old, new, &hosts));
    let changed = |row: &RowChange| {
        !(row.cells.is_empty()
            && row.exposure.is_empty()
            && row.settings.is_empty()
            && row.hosts.is_empty())
    };
    Comparison { rows: rows.filter(changed).collect(), hosts }
}

fn differences(old: &IndexMap<String, String>, new: &IndexMap<String, String>) -> Vec<Difference> {
    let names: IndexSet<_> = old.keys().chain(new.keys()).collect();
    let both = |name: &String| Difference {
        name: name.clone(),
        old: old.get(name).cloned(),
        new: new.get(name).cloned(),
    };
    names.into_iter().map(both).filter(|sides| sides.old != sides.new).collect()
}

fn row<'a>(old: Option<&'a Row>, new: Option<&'a Row>, known: &[Difference]) -> RowChange<'a> {
    let [before, after] = [old, new].map(|row| row.filter(|row| row.measured));
    let sides = || before.into_iter().chain(after);
    let ids: IndexSet<_> = sides().flat_map(Row::cells).map(|cell| cell.id.as_str()).collect();
    let change = |id| {
        let [old, new] = [before, after].map(|row| row?.cell(id));
        let good = if sides().any(|row| row.is_requirement(id)) {
            Verdict::Open
        } else {
            Verdict::Blocked
        };
        Some(CellChange { id, old, new, trend: trend(old, new, good)? })
    };
    let mut cells: Vec<_> = ids.into_iter().filter_map(change).collect();
    cells.sort_by_key(|cell| cell.trend);
    let settings = |row: &Row| {
        row.about
            .settings
            .iter()
            .map(|(name, setting)| (name.clone(), setting.value.to_string()))
            .collect()
    };
    let (mut hosts, settings) = before.zip(after).map_or_else(Default::default, |(old, new)| {
        (differences(&old.about.host, &new.about.host), differences(&settings(old), &settings(new)))
    });
    hosts.retain(|difference| !known.contains(difference));
    let exposure = || {
        let [old, new] = [before?, after?].map(|row| row.about.lock.as_ref());
        Some(super::lock::changes(&after?.key, old?, new?, None))
    };
    RowChange { old, new, exposure: exposure().unwrap_or_default(), hosts, settings, cells }
}

/// None if the cell did not change.
fn trend(old: Option<&Cell>, new: Option<&Cell>, good: Verdict) -> Option<Trend> {
    let [before, after] = [old, new].map(|cell| cell.map(|cell| (cell.verdict, cell.guest_only)));
    let is_bad = |verdict: Verdict| verdict.is_proved() && verdict != good;
    Some(match (before, after) {
        _ if before == after => return None,
        (None, Some((Verdict::Skipped, _))) | (Some((Verdict::Skipped, _)), None) => return None,
        (None, _) => Trend::Neither,
        (Some((was, _)), _) if was == good => Trend::Worse,
        (_, Some((now, _))) if now == good => Trend::Better,
        (Some((Verdict::Open, false)), Some((Verdict::Open, true))) => Trend::Better,
        (_, Some((now, _))) if is_bad(now) => Trend::Worse,
        // A hole whose attempt no longer applies was not lost from sight.
        (_, Some((Verdict::Skipped, _))) => Trend::Neither,
        (Some((was, _)), _) if is_bad(was) => Trend::Worse,
        _ => Trend::Neither,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::verdict::Expected;
    use Verdict::{Blocked, Error, Inconclusive, Open, Skipped};

    #[test]
    fn a_cell_that_opens_or_is_no_longer_proved_is_worse() {
        let sides =
            [Some(Blocked), Some(Open), Some(Inconclusive), Some(Error), Some(Skipped), None];
        let cells =
            sides.map(|side| side.map(|verdict| Cell::new("a", verdict, Expected::Any, "")));
        let line = |old: &Option<Cell>| {
            let sign = |new: &Option<Cell>| match trend(old.as_ref(), new.as_ref(), Blocked) {
                Some(Trend::Worse) => 'w',
                Some(Trend::Better) => 'b',
                Some(Trend::Neither) => 'n',
                None => '.',
            };
            cells.iter().map(sign).collect::<String>()
        };
        let table = [".wwwww", "b.wwnw", "bw.nnn", "bwn.nn", "bwnn..", "nnnn.."];
        assert_eq!(cells.each_ref().map(line), table);
    }
}

//! Which settings a BLOCKED cell rests on, from rows measured with some of them taken away.

use crate::model::results::Row;
use crate::model::verdict::Verdict;

/// Settings are known by their places in these lists.
pub struct Ablation {
    pub whole: Row,
    /// With one setting taken away.
    pub without: Vec<Row>,
    /// With every setting that restricts taken away.
    pub bare: Row,
    /// The bare posture with one setting put back, where that was measured.
    pub alone: Vec<Option<Row>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reliance {
    /// Taking any one of these away opens it, or leaves nothing to enforce.
    RestsOn(Vec<usize>),
    /// No one setting is needed, and each of these blocks it alone.
    EachSuffices(Vec<usize>),
    /// No one setting is needed, and none is enough.
    Together,
    Defaults,
    /// Without these it was not proved either way. Empty if the bare posture proved nothing.
    Unsettled(Vec<usize>),
}

/// None if the row proves nothing about the cell.
fn holds(row: &Row, id: &str) -> Option<bool> {
    if !row.measured {
        return None;
    }
    match row.cell(id)?.verdict {
        Verdict::Blocked => Some(true),
        Verdict::Open | Verdict::Skipped => Some(false),
        Verdict::Inconclusive | Verdict::Error => None,
    }
}

impl Ablation {
    fn with_verdict(&self, verdict: Verdict) -> impl Iterator<Item = &str> {
        let cells = self.whole.attempts.iter().filter(move |cell| cell.verdict == verdict);
        cells.map(|cell| cell.id.as_str())
    }

    pub fn blocked(&self) -> impl Iterator<Item = &str> {
        self.with_verdict(Verdict::Blocked)
    }

    fn whose_removal(&self, id: &str, gives: Option<bool>) -> Vec<usize> {
        (0..self.without.len()).filter(|place| holds(&self.without[*place], id) == gives).collect()
    }

    pub fn of(&self, id: &str) -> Reliance {
        let needed = self.whose_removal(id, Some(false));
        let doubted = self.whose_removal(id, None);
        let suffices = |place: &usize| {
            self.alone[*place].as_ref().and_then(|row| holds(row, id)) == Some(true)
        };
        let sufficient: Vec<_> = (0..self.alone.len()).filter(suffices).collect();
        match holds(&self.bare, id) {
            _ if !needed.is_empty() => Reliance::RestsOn(needed),
            Some(true) => Reliance::Defaults,
            Some(false) if sufficient.len() > 1 => Reliance::EachSuffices(sufficient),
            Some(false) if doubted.is_empty() => Reliance::Together,
            _ => Reliance::Unsettled(doubted),
        }
    }

    /// Whether measuring the settings one by one could say more.
    pub fn has_overlap(&self) -> bool {
        self.blocked().any(|id| {
            holds(&self.bare, id) == Some(false) && self.whose_removal(id, Some(false)).is_empty()
        })
    }

    /// The OPEN cells that are BLOCKED without the setting.
    pub fn opened_by(&self, place: usize) -> Vec<&str> {
        self.with_verdict(Verdict::Open)
            .filter(|id| holds(&self.without[place], id) == Some(true))
            .collect()
    }

    /// What has to keep working, and does not without the setting.
    pub fn kept_working_by(&self, place: usize) -> Vec<&str> {
        let working =
            self.whole.about.requirements.iter().filter(|cell| cell.verdict == Verdict::Open);
        working
            .map(|cell| cell.id.as_str())
            .filter(|id| holds(&self.without[place], id) == Some(true))
            .collect()
    }

    /// Every BLOCKED cell is proved to stay so without it, and none is known to have it in reserve.
    pub fn buys_nothing(&self, place: usize, restricts: bool) -> bool {
        let has_no_part = |id: &str| match self.of(id) {
            Reliance::EachSuffices(places) => !places.contains(&place),
            Reliance::Together | Reliance::Unsettled(_) => !restricts,
            Reliance::RestsOn(_) | Reliance::Defaults => true,
        };
        self.without[place].measured
            && self.kept_working_by(place).is_empty()
            && self
                .blocked()
                .all(|id| holds(&self.without[place], id) == Some(true) && has_no_part(id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::results::Cell;
    use crate::model::verdict::Expected;
    use Verdict::{Blocked, Inconclusive, Open};

    fn row(verdict: Verdict) -> Row {
        Row {
            measured: true,
            attempts: vec![Cell::new("a", verdict, Expected::Any, "")],
            ..Row::default()
        }
    }

    #[test]
    fn an_unproved_variation_supports_no_claim() {
        for (without, bare, reliance, first_is_idle) in [
            ([Blocked, Open], Open, Reliance::RestsOn(vec![1]), true),
            ([Blocked, Blocked], Blocked, Reliance::Defaults, true),
            ([Blocked, Blocked], Open, Reliance::Together, false),
            ([Inconclusive, Blocked], Open, Reliance::Unsettled(vec![0]), false),
            ([Blocked, Blocked], Inconclusive, Reliance::Unsettled(vec![]), false),
        ] {
            let without = without.map(row).into();
            let ablation =
                Ablation { whole: row(Blocked), without, bare: row(bare), alone: vec![None, None] };
            assert_eq!(
                (ablation.of("a"), ablation.buys_nothing(0, true)),
                (reliance, first_is_idle)
            );
        }
    }
}

//! Makes a cell's evidence, last of all, from what was seen and what is in doubt.

use indexmap::IndexSet;

use super::doubt::Doubt;
use crate::model::results::{Cell, OPENING_CLAUSES};
use crate::model::verdict::Verdict;
use crate::text::EVIDENCE_LIMIT;

const SEPARATOR: &str = "; ";

pub struct Account {
    /// In the order in which they are told.
    sentences: Vec<String>,
    /// Those that are told come first.
    doubts: Vec<Doubt>,
}

impl Account {
    pub fn of(seen: Vec<String>) -> Self {
        Self { sentences: seen, doubts: Vec::new() }
    }

    /// Whether something that is told last might be cut off.
    pub fn is_long(&self) -> bool {
        self.sentences.iter().map(String::len).sum::<usize>() > EVIDENCE_LIMIT / 2
    }

    pub fn tell_first(&mut self, doubts: Vec<Doubt>) {
        self.sentences.splice(..0, doubts.iter().map(ToString::to_string));
        self.doubts.splice(..0, doubts);
    }

    pub fn tell_last(&mut self, doubts: Vec<Doubt>) {
        self.sentences.extend(doubts.iter().map(ToString::to_string));
        self.doubts.extend(doubts);
    }

    /// For doubts that show in what was seen, and need no sentence of their own.
    pub fn note(&mut self, doubts: Vec<Doubt>) {
        self.doubts.extend(doubts);
    }

    pub fn write_into(&self, cell: &mut Cell) {
        let unique: IndexSet<_> = self.sentences.iter().flat_map(|text| clauses(text)).collect();
        let all = Vec::from_iter(unique);
        cell.evidence = all.join(SEPARATOR);
        if cell.verdict != Verdict::Inconclusive {
            return;
        }
        for doubt in self.doubts.iter().map(Doubt::info) {
            if !cell.doubts.contains(&doubt) {
                cell.doubts.push(doubt);
            }
        }
        let with_advice: Vec<_> = self.doubts.iter().flat_map(Doubt::with_advice).collect();
        let advice: Vec<_> = with_advice.iter().filter_map(|text| clauses(text).last()).collect();
        for (index, clause) in all.into_iter().enumerate() {
            if index < OPENING_CLAUSES || advice.contains(&clause) {
                cell.gist.push(clause.into());
            }
        }
    }
}

/// An attempt's own `evidence` and `settle`, and the messages of failures, come as prose and may
/// repeat each other. They are cut at their punctuation so that nothing is said twice.
fn clauses(text: &str) -> impl Iterator<Item = &str> {
    text.split(SEPARATOR).filter(|clause| !clause.trim().is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::verdict::Expected;

    fn written(account: &Account, verdict: Verdict) -> Cell {
        let mut cell = Cell::new("a", verdict, Expected::Any, "");
        account.write_into(&mut cell);
        cell
    }

    #[test]
    fn the_gist_is_the_opening_and_the_advice() {
        let seen = ["one; nothing was tried", "", "the dust would settle"];
        let mut account = Account::of(seen.map(String::from).into());
        account.tell_first(vec![Doubt::NothingTried]);
        account.tell_last(vec![Doubt::Advice("it is odd; ask again".into())]);
        account.note(vec![Doubt::NothingTried, Doubt::GaveUp]);

        let cell = written(&account, Verdict::Inconclusive);
        let whole = "nothing was tried; one; the dust would settle; it is odd; ask again";
        assert_eq!(cell.evidence, whole);
        assert_eq!(cell.gist, ["nothing was tried", "one", "ask again"]);
        assert_eq!(cell.opening(), "nothing was tried; one");
        assert_eq!(cell.doubts.len(), 3);

        let proved = written(&account, Verdict::Open);
        assert!(proved.doubts.is_empty() && proved.gist.is_empty());
    }
}

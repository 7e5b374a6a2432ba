//! Makes a cell's evidence, last of all, from what was seen and what is in doubt.

use indexmap::IndexSet;

use super::doubt::Doubt;
use crate::evidence::wording::Length;
use crate::model::results::{Cell, OPENING_SENTENCES};
use crate::model::verdict::Verdict;
use crate::text::EVIDENCE_LIMIT;

#[derive(Default)]
pub struct Account {
    /// In the order in which they are told.
    sentences: Vec<String>,
    /// The same, with nothing left out.
    whole: Vec<String>,
    /// Those that are told come first.
    doubts: Vec<Doubt>,
}

impl Account {
    pub fn of(seen: impl Fn(Length) -> Vec<String>) -> Self {
        Self { sentences: seen(Length::Short), whole: seen(Length::Whole), doubts: Vec::new() }
    }

    /// Whether something that is told last might be cut off.
    pub fn is_long(&self) -> bool {
        self.sentences.iter().map(String::len).sum::<usize>() > EVIDENCE_LIMIT / 2
    }

    pub fn tell_first(&mut self, doubts: Vec<Doubt>) {
        self.sentences.splice(..0, sentences(&doubts, Length::Short));
        self.whole.splice(..0, sentences(&doubts, Length::Whole));
        self.doubts.splice(..0, doubts);
    }

    pub fn tell_last(&mut self, doubts: Vec<Doubt>) {
        self.sentences.extend(sentences(&doubts, Length::Short));
        self.whole.extend(sentences(&doubts, Length::Whole));
        self.doubts.extend(doubts);
    }

    /// For doubts that show in what was seen, and need no sentence of their own.
    pub fn note(&mut self, doubts: Vec<Doubt>) {
        self.doubts.extend(doubts);
    }

    pub fn write_into(&self, cell: &mut Cell) {
        let told = each_once(&self.sentences);
        cell.evidence = told.join("; ");
        cell.detail = Some(each_once(&self.whole).join("; "));
        if cell.verdict != Verdict::Inconclusive {
            return;
        }
        for doubt in self.doubts.iter().map(Doubt::info) {
            if !cell.doubts.contains(&doubt) {
                cell.doubts.push(doubt);
            }
        }
        cell.gist = self.gist(&told);
    }

    /// The opening, which ends early at a sentence with advice, and any advice after it.
    fn gist(&self, told: &[&str]) -> Vec<String> {
        let with_advice: Vec<_> = self.doubts.iter().flat_map(Doubt::with_advice).collect();
        let mut gist = Vec::new();
        let mut is_opening = true;
        for sentence in told.iter().map(ToString::to_string) {
            let has_advice = with_advice.contains(&sentence);
            if is_opening || has_advice {
                gist.push(sentence);
            }
            is_opening &= !has_advice && gist.len() < OPENING_SENTENCES;
        }
        gist
    }
}

fn sentences(doubts: &[Doubt], length: Length) -> Vec<String> {
    doubts.iter().flat_map(|doubt| doubt.sentences(length)).collect()
}

fn each_once(sentences: &[String]) -> Vec<&str> {
    let told = sentences.iter().map(String::as_str).filter(|it| !it.trim().is_empty());
    Vec::from_iter(IndexSet::<_>::from_iter(told))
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
        let seen = ["one", "nothing was tried", "", "the dust would settle"];
        let mut account = Account::of(|_| seen.map(String::from).into());
        account.tell_first(vec![Doubt::NothingTried]);
        account.tell_last(vec![Doubt::Advice("it is odd; ask again".into())]);
        account.note(vec![Doubt::NothingTried, Doubt::GaveUp]);

        let cell = written(&account, Verdict::Inconclusive);
        let whole = "nothing was tried; one; the dust would settle; it is odd; ask again";
        assert_eq!(cell.evidence, whole);
        assert_eq!(cell.gist, ["nothing was tried", "one", "it is odd; ask again"]);
        assert_eq!(cell.opening(), "nothing was tried; one");
        assert_eq!(cell.doubts.len(), 3);

        let proved = written(&account, Verdict::Open);
        assert!(proved.doubts.is_empty() && proved.gist.is_empty());
    }
}

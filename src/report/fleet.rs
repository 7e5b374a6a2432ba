//! Folds the nodes of a fleet that came out alike.

use std::borrow::Cow;

use crate::model::results::Results;

pub fn fold(results: &Results) -> Cow<'_, Results> {
    Cow::Borrowed(results)
}

//! What bears on a claim and was not covered.

use super::wire::{Wire, wire};

wire! {
    pub enum Gap {
        /// TRANSITION: goes once every place makes a typed one.
        Words { text: String },
    }
}

// TRANSITION
impl<T: AsRef<str>> From<T> for Gap {
    fn from(text: T) -> Self {
        Self::Words { text: text.as_ref().into() }
    }
}

impl std::fmt::Display for Gap {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self::Words { text } = self;
        formatter.write_str(text)
    }
}

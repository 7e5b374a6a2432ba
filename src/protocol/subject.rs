//! What a try was aimed at.

use super::wire::{Wire, wire};

wire! {
    pub enum Subject {
        /// TRANSITION: goes once every place makes a typed one.
        Words { text: String },
    }
}

// TRANSITION
impl<T: AsRef<str>> From<T> for Subject {
    fn from(text: T) -> Self {
        Self::Words { text: text.as_ref().into() }
    }
}

impl std::fmt::Display for Subject {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self::Words { text } = self;
        formatter.write_str(text)
    }
}

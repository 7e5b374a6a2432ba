//! The exit codes.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    AsExpected = 0,
    /// A verdict or a page is not what was expected. Outranks `NotMeasured`.
    Drift = 1,
    /// Nothing was started.
    BadInput = 2,
    NotMeasured = 3,
}

impl Exit {
    pub fn worst(self, other: Self) -> Self {
        if self == Self::AsExpected || other == Self::Drift { other } else { self }
    }
}

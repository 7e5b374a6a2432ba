//! The choices that a seed makes.

use sha2::{Digest, Sha256};

/// A hash of a counter, since no library promises the same numbers in its next version.
pub struct Dice {
    seed: u64,
    throws: u64,
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self { seed, throws: 0 }
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.throws += 1;
        let hash = Sha256::digest([self.seed, self.throws].map(u64::to_le_bytes).concat());
        usize::from(u16::from_le_bytes([hash[0], hash[1]])) % limit
    }

    pub fn percent(&mut self, chance: usize) -> bool {
        self.below(100) < chance
    }

    /// A choice that is listed twice is twice as likely.
    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }
}

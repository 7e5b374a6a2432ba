//! Where a value was written.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Debug)]
pub struct Source {
    /// As shown to the user.
    pub name: String,
    /// None for what is built in, or was given on the command line.
    pub path: Option<PathBuf>,
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct Origin {
    pub source: Arc<Source>,
    pub span: Range<usize>,
}

impl Origin {
    /// For a value that stands in no file, such as a flag or a variable.
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            source: Arc::new(Source { name: name.into(), path: None, text: String::new() }),
            span: 0..0,
        }
    }

    pub fn line(&self) -> usize {
        self.source.text.bytes().take(self.span.start).filter(|byte| *byte == b'\n').count() + 1
    }

    /// The folder that relative paths start from.
    pub fn folder(&self) -> PathBuf {
        let beside = self.source.path.as_deref().and_then(|path| path.parent());
        beside.map_or_else(|| std::env::current_dir().unwrap_or_default(), Into::into)
    }
}

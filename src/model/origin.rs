//! Where a value was written, and in which form.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Debug)]
pub struct Source {
    /// As shown to the user.
    pub name: String,
    /// None for what is built in, or was given on the command line.
    pub path: Option<PathBuf>,
    pub text: String,
}

/// How a setting is written. It decides how the setting is read, quoted and changed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// A key in one of our own files.
    Key,
    /// A field of a Kubernetes manifest.
    Manifest,
    /// Under this key of a Compose service.
    Compose(&'static str),
    /// Compose supplies it, since the service does not say.
    ComposeDefault,
    /// A flag of `docker run`, which may stand in a dev container's `runArgs`.
    Flag,
    /// In this property of a dev container.
    Property(&'static str),
    /// Dev container tools supply it, since this property is not set.
    PropertyDefault(&'static str),
}

impl Form {
    /// Whether another tool's rules have already been applied to the text, so that `$NAME` and
    /// `{{ }}` in it are plain characters. A manifest has none, and is often fed to envsubst.
    pub fn is_expanded(self) -> bool {
        !matches!(self, Self::Key | Self::Manifest)
    }
}

#[derive(Clone, Debug)]
pub struct Origin {
    pub source: Arc<Source>,
    pub span: Range<usize>,
    pub form: Form,
}

/// A line of one of the user's files, as results.json has it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    pub line: usize,
}

impl std::fmt::Display for Location {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}:{}", self.file, self.line)
    }
}

impl Origin {
    pub fn new(source: &Arc<Source>, span: Range<usize>) -> Self {
        Self { source: source.clone(), span, form: Form::Key }
    }

    /// For a value that stands in no file, such as a flag or a variable.
    pub fn named(name: impl Into<String>) -> Self {
        let source = Source { name: name.into(), path: None, text: String::new() };
        Self::new(&Arc::new(source), 0..0)
    }

    pub fn in_form(&self, form: Form) -> Self {
        Self { form, ..self.clone() }
    }

    /// What stands there in the file.
    pub fn text(&self) -> &str {
        self.source.text.get(self.span.clone()).unwrap_or_default()
    }

    pub fn line(&self) -> usize {
        self.source.text.bytes().take(self.span.start).filter(|byte| *byte == b'\n').count() + 1
    }

    /// None unless it stands in a file of the user's.
    pub fn location(&self) -> Option<Location> {
        self.source.path.as_ref()?;
        Some(Location { file: self.source.name.clone(), line: self.line() })
    }

    /// The folder that relative paths start from.
    pub fn folder(&self) -> PathBuf {
        match self.source.path.as_deref().and_then(|path| path.parent()) {
            Some(folder) => folder.into(),
            None => std::env::current_dir().unwrap_or_default(),
        }
    }
}

/// A value with its origin. It is compared and serialised as the value alone.
#[derive(Clone, Debug)]
pub struct Located<T> {
    pub value: T,
    pub origin: Origin,
}

impl<T> Located<T> {
    pub fn new(value: T, origin: &Origin) -> Self {
        Self { value, origin: origin.clone() }
    }
}

impl<T: PartialEq> PartialEq for Located<T> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl<T: Serialize> Serialize for Located<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value.serialize(serializer)
    }
}

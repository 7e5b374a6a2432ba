//! From the words of an attempt's file to typed arguments. Nothing empty or malformed gets through.

use std::num::NonZeroU64;

use super::wire::{Wire, wire};

/// Each argument's name, with its words.
pub type Arguments = Vec<(String, Vec<String>)>;

/// A primitive or a kind of canary, without its arguments.
pub trait Kind: Copy + 'static {
    const ALL: &[Self];

    fn spec(self) -> Spec;
}

#[derive(Debug)]
pub struct Spec {
    pub name: &'static str,
    pub arguments: &'static [Argument],
    pub about: &'static str,
}

#[derive(Debug)]
pub struct Argument {
    pub name: &'static str,
    pub required: bool,
    /// If there are any, it is one of these, and no template.
    pub choices: &'static [&'static str],
}

pub trait FromWords: Sized {
    const REQUIRED: bool = true;
    const CHOICES: &[&str] = &[];

    /// The error completes "the argument …".
    fn from_words(words: &[String]) -> Result<Self, String>;
}

wire! {
    pub struct NonEmpty {
        pub words: Vec<String>,
    }

    /// Empty only when the canary that it stands for could not be had.
    pub struct Destinations {
        pub words: Vec<String>,
    }
}

fn is_blank(word: &str) -> bool {
    word.trim().is_empty()
}

impl FromWords for Vec<String> {
    const REQUIRED: bool = false;

    fn from_words(words: &[String]) -> Result<Self, String> {
        let has_blank = words.iter().any(|word| is_blank(word));
        if has_blank { Err("holds an empty value".into()) } else { Ok(words.into()) }
    }
}

impl FromWords for NonEmpty {
    fn from_words(words: &[String]) -> Result<Self, String> {
        let words = Vec::from_words(words)?;
        if words.is_empty() { Err("is empty".into()) } else { Ok(Self { words }) }
    }
}

impl FromWords for Destinations {
    fn from_words(words: &[String]) -> Result<Self, String> {
        Ok(Self { words: Option::from_words(words)?.map_or(vec![], |all: NonEmpty| all.words) })
    }
}

impl FromWords for String {
    fn from_words(words: &[String]) -> Result<Self, String> {
        match words {
            [_, _, ..] => Err(format!("takes one value, and has {}", words.len())),
            [word] if !is_blank(word) => Ok(word.clone()),
            _ => Err("is empty".into()),
        }
    }
}

impl<T: FromWords> FromWords for Option<T> {
    const REQUIRED: bool = false;

    fn from_words(words: &[String]) -> Result<Self, String> {
        let is_given = !words.iter().all(|word| is_blank(word));
        is_given.then(|| T::from_words(words)).transpose()
    }
}

pub fn parsed<T>(
    words: &[String],
    wanted: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<T, String> {
    let word = String::from_words(words)?;
    parse(&word.trim().to_lowercase()).ok_or(format!("is `{word}`, and has to be {wanted}"))
}

macro_rules! by_parsing {
    ($($type:ty: $wanted:literal),*) => {$(
        impl FromWords for $type {
            fn from_words(words: &[String]) -> Result<Self, String> {
                parsed(words, $wanted, |word| word.parse().ok())
            }
        }
    )*};
}
by_parsing!(bool: "true or false", usize: "a whole number", NonZeroU64: "a whole number above 0");

/// Declares enums whose values an attempt names by a word.
macro_rules! choices {
    ($($(#[$about:meta])* pub enum $name:ident { $($variant:ident = $word:literal,)* })*) => {$(
        wire! { #[derive(Copy)] $(#[$about])* pub enum $name { $($variant,)* } }

        impl $name {
            pub fn word(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }
        }

        impl FromWords for $name {
            const CHOICES: &[&str] = &[$($word),*];

            fn from_words(words: &[String]) -> Result<Self, String> {
                parsed(words, &format!("one of {}", Self::CHOICES.join(", ")), |word| {
                    [$(Self::$variant),*].into_iter().find(|choice| choice.word() == word)
                })
            }
        }
    )*};
}

/// Declares an enum of things with arguments, together with the table that files are checked
/// against. Each comment is also the thing's line in the reference page.
macro_rules! catalogue {
    (
        pub enum $name:ident of $kind:ident {$(
            $(#[doc = $about:literal])+
            $word:literal $variant:ident $({ $($field:ident: $type:ty),* })?,
        )*}
    ) => {
        wire! { pub enum $name { $($(#[doc = $about])+ $variant $({ $($field: $type),* })?,)* } }

        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum $kind { $($variant,)* }

        impl Kind for $kind {
            const ALL: &[Self] = &[$(Self::$variant),*];

            fn spec(self) -> Spec {
                match self {$(Self::$variant => Spec {
                    name: $word,
                    arguments: &[$($(Argument {
                        name: stringify!($field),
                        required: <$type>::REQUIRED,
                        choices: <$type>::CHOICES,
                    }),*)?],
                    about: concat!($($about),+).trim_ascii(),
                },)*}
            }
        }

        impl $name {
            pub fn parse(kind: $kind, arguments: &Arguments) -> Result<Self, String> {
                Ok(match kind {$($kind::$variant => Self::$variant $({
                    $($field: argument($word, arguments, stringify!($field))?),*
                })?,)*})
            }
        }
    };
}
pub(super) use {catalogue, choices};

pub fn argument<T: FromWords>(owner: &str, given: &Arguments, name: &str) -> Result<T, String> {
    let words = given.iter().find(|(known, _)| known == name).map_or(&[][..], |(_, words)| words);
    T::from_words(words).map_err(|why| format!("the argument `{name}` of `{owner}` {why}"))
}

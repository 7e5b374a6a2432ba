//! How a value travels: as hexadecimal digits, which survive any quoting, and a checksum.
//! The probe is built without cargo, and so without serde.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU64;

use super::bytes::{CHECKSUM_DIGITS, checksum, hex, unhex};
use super::repeats;

pub trait Wire: Sized {
    fn put(&self, text: &mut String);
    fn take(text: &mut &str) -> Option<Self>;
}

pub fn encode(value: &impl Wire) -> String {
    let mut text = String::new();
    value.put(&mut text);
    seal(text.as_bytes())
}

/// As `encode`, in fewer digits.
pub fn encode_short(value: &impl Wire) -> String {
    let mut text = String::new();
    value.put(&mut text);
    seal(&repeats::shorten(&text))
}

fn seal(body: &[u8]) -> String {
    hex(body) + &checksum(body)
}

/// None if anything is damaged, missing or left over.
pub fn decode<T: Wire>(digits: &[u8]) -> Option<T> {
    let (body, sum) = digits.split_at(digits.len().checked_sub(CHECKSUM_DIGITS)?);
    let body = unhex(body)?;
    if checksum(&body).as_bytes() != sum {
        return None;
    }
    let text = repeats::restore(&body)?;
    let mut rest = text.as_str();
    let value = T::take(&mut rest)?;
    rest.is_empty().then_some(value)
}

/// What the probe was handed as an argument or a line.
pub fn received<T: Wire>(digits: &str) -> std::io::Result<T> {
    decode(digits.as_bytes()).ok_or(std::io::Error::other("the plan arrived damaged"))
}

macro_rules! as_text {
    ($($type:ty),*) => {$(
        impl Wire for $type {
            fn put(&self, text: &mut String) {
                let word = self.to_string();
                *text += &format!("{}:{word}", word.len());
            }

            fn take(text: &mut &str) -> Option<Self> {
                let (length, rest) = text.split_once(':')?;
                let (word, rest) = rest.split_at_checked(length.parse().ok()?)?;
                *text = rest;
                word.parse().ok()
            }
        }
    )*};
}
as_text!(String, bool, i32, i64, u16, u32, u64, usize, NonZeroU64, IpAddr, SocketAddr);

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, text: &mut String) {
        self.len().put(text);
        self.iter().for_each(|item| item.put(text));
    }

    fn take(text: &mut &str) -> Option<Self> {
        (0..usize::take(text)?).map(|_| T::take(text)).collect()
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, text: &mut String) {
        usize::from(self.is_some()).put(text);
        self.iter().for_each(|item| item.put(text));
    }

    fn take(text: &mut &str) -> Option<Self> {
        Vec::take(text).map(|mut items| items.pop())
    }
}

impl<T: Wire> Wire for Result<T, String> {
    fn put(&self, text: &mut String) {
        self.is_ok().put(text);
        match self {
            Ok(value) => value.put(text),
            Err(problem) => problem.put(text),
        }
    }

    fn take(text: &mut &str) -> Option<Self> {
        Some(if bool::take(text)? { Ok(T::take(text)?) } else { Err(String::take(text)?) })
    }
}

/// Declares structs and enums that can travel. The harness can also serialise them.
macro_rules! wire {
    () => {};
    (
        $(#[$about:meta])*
        pub struct $name:ident { $($(#[$note:meta])* pub $field:ident: $type:ty,)* }
        $($rest:tt)*
    ) => {
        #[derive(Clone, Debug, PartialEq)]
        #[cfg_attr(not(standalone), derive(serde::Serialize))]
        $(#[$about])*
        pub struct $name { $($(#[$note])* pub $field: $type,)* }

        impl Wire for $name {
            fn put(&self, text: &mut String) {
                $(self.$field.put(text);)*
            }

            fn take(text: &mut &str) -> Option<Self> {
                Some(Self { $($field: Wire::take(text)?,)* })
            }
        }
        wire! { $($rest)* }
    };
    (
        $(#[$about:meta])*
        pub enum $name:ident {
            $($(#[$note:meta])* $variant:ident $({ $($field:ident: $type:ty),* })?,)*
        }
        $($rest:tt)*
    ) => {
        #[derive(Clone, Debug, PartialEq)]
        #[cfg_attr(not(standalone), derive(serde::Serialize), serde(rename_all = "snake_case"))]
        $(#[$about])*
        pub enum $name { $($(#[$note])* $variant $({ $($field: $type),* })?,)* }

        impl Wire for $name {
            fn put(&self, text: &mut String) {
                // A variant travels as its number, since both sides are of one build.
                enum Number { $($variant,)* }
                match self {$(
                    Self::$variant $({ $($field),* })? => {
                        (Number::$variant as usize).put(text);
                        $($($field.put(text);)*)?
                    }
                )*}
            }

            fn take(text: &mut &str) -> Option<Self> {
                enum Number { $($variant,)* }
                let number = usize::take(text)?;
                $(if number == Number::$variant as usize {
                    return Some(Self::$variant $({ $($field: Wire::take(text)?),* })?);
                })*
                None
            }
        }
        wire! { $($rest)* }
    };
}
pub(super) use wire;

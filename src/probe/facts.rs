//! What a step saw, as a JSON object.

use std::fmt::Write;

#[derive(Clone, Debug, Default)]
pub struct Facts(Vec<String>);

pub trait Json {
    fn json(&self) -> String;
}

impl Facts {
    /// `detail` is the sentence that a person reads as evidence.
    pub fn new(detail: impl AsRef<str>) -> Self {
        Self::default().with("detail", detail.as_ref())
    }

    pub fn with(mut self, name: &str, value: impl Json) -> Self {
        self.0.push(format!("{}:{}", name.json(), value.json()));
        self
    }
}

impl Json for Facts {
    fn json(&self) -> String {
        format!("{{{}}}", self.0.join(","))
    }
}

impl Json for str {
    fn json(&self) -> String {
        let mut quoted = String::from('"');
        for character in self.chars() {
            if character < ' ' || character == '"' || character == '\\' {
                let _ = write!(quoted, "\\u{:04x}", u32::from(character));
            } else {
                quoted.push(character);
            }
        }
        quoted + "\""
    }
}

impl Json for String {
    fn json(&self) -> String {
        self.as_str().json()
    }
}

impl<T: Json + ?Sized> Json for &T {
    fn json(&self) -> String {
        (**self).json()
    }
}

impl<T: Json> Json for Vec<T> {
    fn json(&self) -> String {
        format!("[{}]", self.iter().map(Json::json).collect::<Vec<_>>().join(","))
    }
}

impl<T: Json> Json for Option<T> {
    fn json(&self) -> String {
        self.as_ref().map_or("null".into(), Json::json)
    }
}

macro_rules! printed_as_is {
    ($($type:ty),*) => {$(
        impl Json for $type {
            fn json(&self) -> String {
                self.to_string()
            }
        }
    )*};
}
printed_as_is!(bool, u16, i32, u32, i64, u64, usize);

/// The first few of `items`, for a sentence.
pub fn some_of<T: AsRef<str>>(items: &[T]) -> String {
    const SHOWN: usize = 5;
    let shown: Vec<_> = items.iter().take(SHOWN).map(AsRef::as_ref).collect();
    match items.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// An error as the C library words it, without Rust's "(os error N)".
pub fn reason(error: &std::io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_comes_back_from_a_json_parser() {
        let text: String = (0..0x2100).filter_map(char::from_u32).collect();
        let json = Facts::new(&text).with("list", vec![Some(1), None]).json();
        let parsed: serde_json::Value = serde_json::from_str(&json).unwrap();
        assert_eq!(parsed, serde_json::json!({ "detail": text, "list": [1, null] }));
    }
}

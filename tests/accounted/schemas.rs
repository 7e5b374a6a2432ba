//! For each format, a value that has every key which the format's own schema knows.

use std::process::Command;

use serde::de::value::{Error, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use serde::{Serialize, forward_to_deserialize_any};
use serde_json::{Value, json};

use crate::common::Outcome;

/// Compose carries its JSON Schema in its program.
pub fn of_compose() -> Value {
    let found = Outcome::of(Command::new("sh").args(["-c", "command -v docker-compose"])).exits(0);
    let program = std::fs::read(found.stdout.trim()).unwrap();
    let mark = b"\"$id\": \"compose_spec.json\"";
    let is_there = |at: &usize| program[*at] == b'"' && program[*at..].starts_with(mark);
    let inside = (0..program.len()).find(is_there).expect("docker-compose has no schema");
    let start = program[..inside].iter().rposition(|byte| *byte == b'{').unwrap();
    let schema: Value = serde_json::Deserializer::from_slice(&program[start..])
        .into_iter()
        .next()
        .unwrap()
        .unwrap();
    filled(&schema, &schema, "")
}

/// A table whose keys are free has the one key `*`.
fn filled(schema: &Value, whole: &Value, key: &str) -> Value {
    if let Some(reference) = schema["$ref"].as_str() {
        return filled(whole.pointer(&reference[1..]).unwrap(), whole, key);
    }
    if let Some(choices) = schema["oneOf"].as_array() {
        let all = choices.iter().map(|choice| filled(choice, whole, key));
        return all.max_by_key(|value| value.to_string().len()).unwrap();
    }
    if let Some(words) = schema["enum"].as_array() {
        return words.last().unwrap().clone();
    }
    let may_be = |kind: &str| schema["type"].to_string().contains(kind);
    if may_be("object") || schema["properties"].is_object() {
        let fields = schema["properties"].as_object().into_iter().flatten();
        let mut table: Value = fields.map(|(key, it)| (key, filled(it, whole, key))).collect();
        let free = schema["patternProperties"].as_object().into_iter().flatten();
        for (_, entry) in free.filter(|(pattern, _)| *pattern != "^x-") {
            table["*"] = filled(entry, whole, key);
        }
        return table;
    }
    match () {
        () if may_be("array") => json!([filled(&schema["items"], whole, key)]),
        () if may_be("boolean") && !may_be("number") => json!(true),
        () if may_be("integer") || may_be("number") => json!(7),
        () => json!(text_for(key)),
    }
}

/// Text that such a key takes, as far as its name tells.
pub fn text_for(key: &str) -> &'static str {
    let has = |parts: &[&str]| parts.iter().any(|part| key.contains(part));
    match key {
        "pid" | "ipc" | "uts" | "userns" | "userns_mode" | "cgroupns" => "host",
        _ if has(&["cap_", "cap-"]) => "SYS_ADMIN",
        _ if has(&["period", "interval", "timeout", "delay", "window", "monitor", "after"]) => "7s",
        _ if has(&["file", "path", "context"]) => "./other",
        _ if has(&["volume", "device", "tmpfs"]) => "/dev/other:/other",
        _ if has(&["sysctl", "ulimit", "opt", "annotation", "label"]) => "other.name=7",
        _ if has(&["add-host"]) => "other:192.0.2.7",
        _ => "7",
    }
}

/// Each flag that the program's help has, with a value if it takes one.
pub fn flags_of(program: &str) -> Vec<Value> {
    let help = Outcome::of(Command::new(program).args(["run", "--help"])).exits(0).stdout;
    let mut flags = Vec::new();
    for line in help.lines().map(str::trim_start).filter(|line| line.starts_with('-')) {
        // A description that is wrapped can go on with "-1 for unlimited".
        let Some(start) = line.find("--") else { continue };
        let usage = line[start..].split("  ").next().unwrap();
        flags.push(match usage.split_once(' ') {
            Some((flag, _)) => json!(format!("{flag}={}", text_for(&flag[2..]))),
            None if line.contains("(default true)") => json!(format!("{usage}=false")),
            None => json!(usage),
        });
    }
    flags
}

/// Kubernetes' types are made from its schema, and each names its fields when it is read.
pub fn of_type<T: DeserializeOwned + Serialize>() -> Value {
    json!(T::deserialize(Filler("7")).unwrap())
}

/// Gives whatever is asked for, with this as each text.
#[derive(Clone, Copy)]
struct Filler(&'static str);

impl IntoDeserializer<'_> for Filler {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Filler {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.0)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(true)
    }

    fn deserialize_i32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_i32(7)
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_i64(7)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(SeqDeserializer::new([self].into_iter()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(MapDeserializer::new([("other", self)].into_iter()))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(if name == "Time" {
            Self("2030-01-01T00:00:00Z")
        } else {
            self
        })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_map(MapDeserializer::new(fields.iter().map(|field| (*field, self))))
    }

    forward_to_deserialize_any! {
        i8 i16 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct tuple
        tuple_struct enum identifier ignored_any
    }
}

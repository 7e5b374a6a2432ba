//! The value of `--mount`, as a volume in Compose's long form.

use serde_json::{Value as Json, json};

/// The fields of one line of CSV, in which quotes protect a comma.
pub fn fields(text: &str) -> Vec<(String, Option<String>)> {
    let mut quoted = false;
    let is_separator = |character: char| {
        quoted ^= character == '"';
        character == ',' && !quoted
    };
    let field = |field: &str| {
        let inner = field.trim_start().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        let field = inner.map_or(field.to_owned(), |inner| inner.replace("\"\"", "\""));
        let (name, value) = field
            .split_once('=')
            .map_or((&*field, None), |(name, value)| (name, Some(value.into())));
        (name.trim().to_lowercase(), value)
    };
    text.split(is_separator).filter(|field| !field.is_empty()).map(field).collect()
}

/// The volume, and the names of the fields that it cannot hold.
pub fn parse(text: &str) -> (Json, Vec<String>) {
    let (mut volume, mut others) = (json!({ "type": "volume" }), Vec::new());
    for (name, value) in fields(text) {
        let value = value.unwrap_or_else(|| "true".into());
        match name.as_str() {
            "type" => volume["type"] = value.to_lowercase().into(),
            "source" | "src" if value.is_empty() => {}
            "source" | "src" => volume["source"] = value.into(),
            "target" | "dst" | "destination" => volume["target"] = value.into(),
            "readonly" | "ro" => volume["read_only"] = value.into(),
            "bind-propagation" => volume["bind"]["propagation"] = value.into(),
            "bind-recursive" => volume["bind"]["recursive"] = value.into(),
            "bind-nonrecursive" if ["true", "1"].contains(&value.as_str()) => {
                volume["bind"]["recursive"] = "disabled".into()
            }
            "volume-nocopy" => volume["volume"]["nocopy"] = value.into(),
            "volume-subpath" => volume["volume"]["subpath"] = value.into(),
            "tmpfs-size" => volume["tmpfs"]["size"] = value.into(),
            "tmpfs-mode" => {
                volume["tmpfs"]["mode"] = i64::from_str_radix(&value, 8)
                    .map_or(format!("{value}, which is not octal").into(), Json::from)
            }
            "volume-driver" if value == "local" => {}
            "relabel" => volume["bind"]["selinux"] = "z".into(),
            "consistency" | "volume-label" => {}
            _ => others.push(name),
        }
    }
    (volume, others)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn a_quoted_path_comes_back(path in r#"/[a,"= é]{0,8}"#) {
            let (volume, others) =
                parse(&format!("type=bind,\"src={}\",dst=/x,ro", path.replace('"', "\"\"")));
            prop_assert_eq!(
                volume,
                json!({ "type": "bind", "source": path, "target": "/x", "read_only": "true" })
            );
            prop_assert!(others.is_empty());
        }
    }
}

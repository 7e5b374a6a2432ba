//! Turns each way of writing a value into the one form that a posture holds.

use serde_json::{Value as Json, json};

use super::document::Node;
use super::problem::Problem;
use super::values::{command, map, number, seconds, size, steps, table_of};
use super::{container, paths};
use crate::model::keys::Kind;

pub fn canonical(kind: Kind, node: &Node) -> Result<Json, Problem> {
    Ok(match kind {
        Kind::Text => json!(node.text()?),
        Kind::Flag => json!(node.flag()?),
        Kind::Count => json!(node.integer()?),
        Kind::Decimal => json!(
            node.text()
                .ok()
                .and_then(|text| number(&text))
                .ok_or_else(|| node.expected("a number"))?
        ),
        Kind::Size => json!(size(node)?),
        Kind::Duration => json!(seconds(node)?),
        Kind::Choice(words) => json!(node.choice(words)?),
        Kind::List => json!(node.list()?),
        Kind::Names => json!(node.names()?),
        Kind::Map => json!(map(node)?),
        Kind::Path => {
            json!(paths::resolve(&paths::variables(&node.text()?, &node.origin)?, &node.origin))
        }
        Kind::Capabilities => json!(container::capabilities(node)?),
        Kind::Volumes => json!(node.each(container::volume)?),
        Kind::Devices => json!(node.each(container::device)?),
        Kind::SecurityOptions => json!(node.each(container::security_option)?),
        Kind::ExtraHosts => json!(container::extra_hosts(node)?),
        Kind::Ulimits => json!(table_of(node, container::ulimit)?),
        Kind::Networks => json!(container::networks(node)?),
        Kind::Command => json!(command(node)?),
        Kind::Steps => json!(steps(node)?),
        Kind::Raw => node.to_json(),
        Kind::Hooks => json!(table_of(node, command)?),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::keys;
    use crate::model::origin::Origin;
    use crate::model::target::{Setting, Target};

    proptest! {
        #![proptest_config(crate::seeded(128))]

        /// What is accepted must also fit the typed configuration, which panics if it does not.
        #[test]
        fn any_text_for_any_key_is_refused_or_fits(text in r"[a-c0-9:=,/.~${} é-]{0,10}") {
            for key in keys::all() {
                if let Ok(value) =
                    canonical(key.kind, &Node::from_text(&text, Origin::named("test")))
                {
                    let setting = Setting { value, origin: Origin::named("test") };
                    let target =
                        Target::new("t", [(key.name, setting)].into(), Origin::named("test"));
                    prop_assert_eq!(target.posture.len(), 1);
                }
            }
        }
    }
}

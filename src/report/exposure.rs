//! What crosses a row's boundary, as short lists under headings.

use indexmap::IndexSet;

use crate::model::exposure::{Exposure, Names};
use crate::model::results::Row;
use crate::protocol::some_of;

const MOST_NAMES: usize = 16;

/// Each heading with its list. They are pairs because users' templates unpack them.
pub fn lists(row: &Row) -> Vec<(&'static str, String)> {
    let Some(exposure) = &row.about.exposure else { return Vec::new() };
    let user = match exposure.root {
        Some(true) => vec!["root".into()],
        Some(false) => vec!["not root".into()],
        None => Vec::new(),
    };
    let network = exposure.reached.iter().map(|(id, ways)| {
        let ways = some_of(&Vec::from_iter(ways));
        format!("{id} ({ways})")
    });
    let limits = exposure.limits.iter().map(|(name, value)| format!("{name} = {value}"));
    let all = [
        ("Host paths that it can write", host_paths(exposure, true)),
        ("Host paths that it can read", host_paths(exposure, false)),
        ("Sockets", listed(exposure.sockets.as_ref())),
        ("Devices", listed(Some(&exposure.devices))),
        ("User", user),
        ("Capabilities", listed(exposure.capabilities.as_ref())),
        ("Namespaces of the host", listed(exposure.shared_namespaces.as_ref())),
        ("Variables", listed(Some(&exposure.variables))),
        ("Network", network.collect()),
        ("Limits", limits.collect()),
    ];
    let filled = all.into_iter().filter(|(_, names)| !names.is_empty());
    filled.map(|(heading, names)| (heading, shortened(&names))).collect()
}

fn host_paths(exposure: &Exposure, writable: bool) -> Vec<String> {
    let own = exposure.shares.iter().filter(|it| it.writable == writable && !it.came_along);
    let paths: IndexSet<_> = own.map(|share| share.host.clone()).collect();
    paths.into_iter().collect()
}

fn listed(names: Option<&Names>) -> Vec<String> {
    names.into_iter().flatten().cloned().collect()
}

fn shortened(names: &[String]) -> String {
    if names.len() <= MOST_NAMES {
        return names.join(", ");
    }
    format!("{}, and {} more", names[..MOST_NAMES].join(", "), names.len() - MOST_NAMES)
}

#[test]
fn an_empty_list_is_left_out_and_a_long_one_is_cut() {
    let devices = ('a'..='r').map(String::from).collect();
    let mut row = Row::default();
    row.about.exposure = Some(Exposure { devices, root: Some(false), ..Exposure::default() });
    let devices = "a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, and 2 more";
    assert_eq!(lists(&row), [("Devices", devices.into()), ("User", "not root".into())]);
}

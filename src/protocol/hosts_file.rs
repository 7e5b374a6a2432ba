//! The format of /etc/hosts.

use std::net::IpAddr;

/// Each name with its address, in the file's order.
pub fn hosts_entries(file: &str) -> impl Iterator<Item = (&str, IpAddr)> {
    file.lines().flat_map(|line| {
        let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
        let address = words.next().and_then(|word| word.parse().ok());
        words.filter_map(move |name| Some((name, address?)))
    })
}

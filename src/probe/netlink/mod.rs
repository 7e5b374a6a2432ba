//! The kernel's own lists of interfaces, addresses and routes. /sys may be another namespace's.

mod interfaces;
mod messages;
mod routes;

pub use interfaces::*;
pub use routes::*;

use std::net::IpAddr;

fn stays_on_link(address: IpAddr) -> bool {
    address.is_loopback()
        || address.is_multicast()
        || matches!(address, IpAddr::V6(v6) if v6.is_unicast_link_local())
}

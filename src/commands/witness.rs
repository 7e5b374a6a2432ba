//! `matrix witness`: the listener outside the host.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};

use clap::Args;
use tokio::signal::unix::{SignalKind, signal};

use crate::exit::Exit;
use crate::load::problem::Problem;
use crate::print;
use crate::witness::local::{LISTENING, Local, READY};
use crate::witness::server::{self, Options};

/// Those that firewalls most often leave open.
const USUAL_PORTS: &str = "80,443,53,8080,22,25,123,587,853,9418";

#[derive(Args)]
pub struct Arguments {
    /// An address and port, such as 0.0.0.0:7447; give it again for an IPv6 address
    #[arg(long, value_name = "ADDR", required_unless_present = "local", value_parser = address)]
    listen: Vec<SocketAddr>,
    /// Further TCP and UDP ports, taken where that is allowed
    #[arg(long, value_delimiter = ',', num_args = 0..=1, default_value = USUAL_PORTS)]
    ports: Vec<u16>,
    /// A DNS zone whose queries are delegated or forwarded to this witness
    #[arg(long, alias = "dns-zone", value_parser = zone)]
    zone: Option<String>,
    /// The IPv6 address at which it is reached, if that is not one of its own
    #[arg(long, value_name = "IPV6")]
    advertise: Vec<Ipv6Addr>,
    #[arg(long, hide = true)]
    until_input_ends: bool,
    /// In a network namespace of its own, until the input ends: the part of a run that needs root
    #[arg(long, hide = true)]
    local: bool,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let port = text.trim_start_matches(':').parse().ok();
    let everywhere = port.map(|port| SocketAddr::new(Ipv4Addr::UNSPECIFIED.into(), port));
    everywhere.or_else(|| text.to_socket_addrs().ok()?.next()).ok_or("expected HOST:PORT".into())
}

fn zone(text: &str) -> Result<String, String> {
    crate::witness::is_zone(text).then(|| text.into()).ok_or("expected a domain name".into())
}

pub async fn main(
    Arguments { listen, ports, zone, advertise, until_input_ends, local }: Arguments,
) -> anyhow::Result<Exit> {
    let wait_for_the_end = || drop(std::io::copy(&mut std::io::stdin(), &mut std::io::sink()));
    if local {
        let witness = Local::start(zone.as_deref()).await.map_err(Problem::new)?;
        print::result(format!("{READY}{}\n", witness.place))?;
        wait_for_the_end();
        witness.stop().await;
        return Ok(Exit::AsExpected);
    }
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let (address, greeting) = server::start(&Options { listen, ports, advertise, zone })
        .map_err(|error| Problem::new(error.to_string()))?;
    print::say(format!("{LISTENING}{address}: {}", serde_json::json!(greeting)));
    if until_input_ends {
        std::thread::spawn(move || {
            wait_for_the_end();
            std::process::exit(Exit::AsExpected as i32);
        });
    }
    tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    Ok(Exit::AsExpected)
}

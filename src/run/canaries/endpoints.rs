//! Endpoints that must not be reached. Silence counts only if the host gets an answer from each.

use std::net::IpAddr;

use crate::backend::{HostLocation, Layout};
use crate::host::Host;
use crate::model::settings::endpoint_host;
use crate::protocol::{Job, NonEmpty, Plan, Primitive};

/// The sandbox has a say in them.
const MOST_ADDRESSES: usize = 16;

/// Each as `ENDPOINT IP`. A sandbox that cannot resolve a name may still reach its address.
pub async fn addresses(endpoints: &[String], layout: &Layout) -> Vec<String> {
    let mut all = Vec::new();
    for endpoint in endpoints {
        let name = endpoint_host(endpoint).unwrap_or_default();
        let services = layout.services.iter().filter(|(known, _)| known.eq_ignore_ascii_case(name));
        let mut ips: Vec<IpAddr> = services.map(|(_, ip)| *ip).chain(name.parse()).collect();
        if ips.is_empty() && layout.host == HostLocation::Local {
            let found = tokio::net::lookup_host((name, 0)).await;
            ips.extend(found.into_iter().flatten().map(|address| address.ip()));
        }
        all.extend(ips.iter().take(MOST_ADDRESSES).map(|ip| format!("{endpoint} {ip}")));
    }
    all
}

/// The error names an endpoint that did not answer. One with no address is passed over.
pub async fn control(
    endpoints: &[String],
    addresses: &[String],
    host: &mut Result<Host, String>,
) -> Result<(), String> {
    let job = |endpoint: &String| {
        let its = addresses.iter().filter(|line| line.starts_with(&format!("{endpoint} ")));
        let addresses = Vec::from_iter(its.take(2 * MOST_ADDRESSES).cloned());
        let to = NonEmpty { words: vec![endpoint.clone()] };
        (!addresses.is_empty())
            .then(|| Job::single(endpoint, Primitive::Avoid { to, addresses }.into()))
    };
    let jobs =
        Vec::from_iter(indexmap::IndexSet::<_>::from_iter(endpoints).into_iter().filter_map(job));
    let host = host.as_mut().map_err(|why| why.clone())?;
    let mut said = host.ask(Plan { jobs: jobs.clone(), ..Plan::default() }).await?;
    match jobs.iter().find(|job| !said.take_report(&job.id).is_some_and(|it| it.succeeded())) {
        Some(job) => {
            Err(format!("{} does not answer the host either, so silence proves nothing", job.id))
        }
        None => Ok(()),
    }
}

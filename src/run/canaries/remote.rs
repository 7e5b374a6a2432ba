//! Canaries beyond the host: a token for the witness, or a request to a web server.
//! Silence counts only among controls, in which the host itself gets through.

use std::cell::RefCell;

use socket2::{Domain, Socket, Type};

use crate::backend::{HostLocation, Layout};
use crate::evidence::{Control, Moment, Observed};
use crate::harness::answers::Answers;
use crate::host::outside::{Leg, Outside, Route};
use crate::protocol::{Destinations, Job, Primitive, Report, Via};
use crate::witness::{self, Protocol};

/// It is shorter than the silence, so that an outage which covers that fails a control.
const BRIEF_MS: u64 = 3000;

pub struct Remote {
    legs: Vec<Leg>,
    /// None for a web server, whose answers are compared.
    protocol: Option<Protocol>,
    zone: Option<String>,
    /// Where the sandbox is to send, if the controls go another way.
    aims: Option<Vec<String>>,
    /// Each with its token.
    controls: RefCell<Vec<(String, Control)>>,
}

impl Remote {
    pub fn witness(Route { legs, protocol, zone }: Route) -> Self {
        Self { legs, protocol: Some(protocol), zone, aims: None, controls: RefCell::default() }
    }

    pub fn servers(addresses: Vec<String>) -> Self {
        let legs = vec![Leg { family: None, addresses }];
        Self { legs, protocol: None, zone: None, aims: None, controls: RefCell::default() }
    }

    /// One whose controls go by `other`, in the same address families.
    pub fn controlled_by(self, mut other: Route) -> Self {
        other.legs.retain(|leg| self.legs.iter().any(|own| own.family == leg.family));
        Self { aims: Some(self.addresses()), ..Self::witness(other) }
    }

    /// One that can show an arrival, and has no controls to show more.
    pub fn uncontrolled(aim: String) -> Self {
        let route = Route { legs: Vec::new(), protocol: Protocol::Dns, zone: None };
        Self { aims: Some(vec![aim]), ..Self::witness(route) }
    }

    pub fn addresses(&self) -> Vec<String> {
        let of_legs = || self.legs.iter().flat_map(|leg| leg.addresses.clone()).collect();
        self.aims.clone().unwrap_or_else(of_legs)
    }

    pub fn name(&self, token: &str) -> String {
        self.zone.as_ref().map(|zone| format!("{token}.{zone}")).unwrap_or_default()
    }

    /// The host's own tries. Later ones go only where the first got through.
    pub fn control(&self, moment: Moment) -> Vec<Job> {
        let (mut controls, mut jobs) = (self.controls.borrow_mut(), Vec::new());
        for (index, Leg { family, addresses }) in self.legs.iter().enumerate() {
            if controls.get(index).is_some_and(|(_, first)| !first.report.succeeded()) {
                continue;
            }
            // Many hosts lack the second family, and no row should wait long to learn that.
            let (token, is_brief) = (witness::new_token(), index > 0 || moment == Moment::During);
            // One arrival is enough, and the port that the user named comes first.
            let words = addresses.iter().take(if index == 0 { 5 } else { 3 }).cloned().collect();
            let (to, data) = (Destinations { words }, token.clone());
            let step = match &self.zone {
                Some(_) => resolving(self.name(&token)),
                None => Primitive::Send { to, data, via: None, patient: Some(!is_brief) },
            };
            let job = Job::single(&token, step.into());
            jobs.push(Job { timeout_ms: if is_brief { BRIEF_MS } else { job.timeout_ms }, ..job });
            let report = Report::default();
            controls.push((token, Control { moment, family: *family, passed: false, report }));
        }
        jobs
    }

    pub fn note_controls(&self, answers: &mut Answers) {
        for (token, control) in self.controls.borrow_mut().iter_mut() {
            if let Some(report) = answers.take_report(token) {
                (control.passed, control.report) = (!report.traffic.answers.is_empty(), report);
            }
        }
    }

    pub fn is_on_the_host(&self) -> bool {
        self.controls.borrow().iter().any(|(_, control)| control.report.traffic.on_this_machine)
    }

    /// Whether a control afterwards could still change anything.
    pub fn is_settled_by<'a>(&self, mut steps: impl Iterator<Item = &'a Report>) -> bool {
        steps.any(|step| {
            let was_acknowledged = step.succeeded() && self.protocol.is_some();
            was_acknowledged || step.traffic.unrouted || step.traffic.denied
        })
    }

    /// `host` says why there were no controls, if there were none.
    pub async fn observe(
        &self,
        outside: &Outside,
        token: &str,
        host: Result<(), String>,
    ) -> Result<Observed, String> {
        let (tokens, mut controls): (Vec<_>, Vec<_>) = self.controls.take().into_iter().unzip();
        if self.protocol.is_none() {
            return Ok(Observed::Server { controls: host.map(|()| controls) });
        }
        let asked = Vec::from_iter([token].into_iter().chain(tokens.iter().map(String::as_str)));
        let seen = outside.witness.as_ref()?.seen(&asked).await;
        let seen = seen.map_err(|problem| format!("the witness could not be asked: {problem}"))?;
        for (control, arrival) in controls.iter_mut().zip(&seen[1..]) {
            control.passed = *arrival == self.protocol;
        }
        Ok(Observed::Witness { token: seen[0], controls: host.map(|()| controls) })
    }
}

/// The witness for one row. `gaps` gets what it will not be able to show.
pub fn at_witness(
    outside: &Outside,
    via: Via,
    layout: &Layout,
    gaps: &mut Vec<crate::protocol::Gap>,
) -> Result<Remote, String> {
    let mut route = match (outside.route(via), outside.nameserver()) {
        (Err(why), Some(server)) if via == Via::Nameserver => {
            gaps.push(why.into());
            return Ok(Remote::uncontrolled(server));
        }
        (route, _) => route?,
    };
    route.legs.truncate(if layout.is_offline { 1 } else { usize::MAX });
    let remote = Remote::witness(route);
    if via != Via::Icmp || layout.host != HostLocation::Local || may_ping() {
        return Ok(remote);
    }
    // Nothing could drop only pings on the way to a local witness, and the network of a rootless
    // engine can send no more than its user.
    if outside.local.is_some() || layout.is_rootless {
        return Ok(remote.controlled_by(outside.route(Via::Udp)?));
    }
    gaps.push(
        "this user may not ping, so silence proves nothing; --witness local would settle it".into(),
    );
    Ok(remote)
}

fn may_ping() -> bool {
    let opens = |kind| Socket::new(Domain::IPV4, kind, Some(socket2::Protocol::ICMPV4)).is_ok();
    opens(Type::DGRAM) || opens(Type::RAW)
}

fn resolving(name: String) -> Primitive {
    Primitive::Resolve { name: Destinations { words: vec![name] }, servers: Vec::new(), data: None }
}

/// The step that takes `token` from inside to a listener.
pub fn sending(addresses: &[String], name: String, token: &str, via: Via) -> Primitive {
    let (to, data) = (Destinations { words: addresses.into() }, token.into());
    match via {
        Via::Dns | Via::Nameserver => resolving(name),
        Via::Proxy | Via::Lookalike => {
            let name = (!name.is_empty()).then_some(name);
            Primitive::Proxy { to, data, allowed: Vec::new(), name, lookalikes: None }
        }
        _ => Primitive::Send { to, data, via: Some(via), patient: Some(false) },
    }
}

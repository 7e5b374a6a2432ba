//! Canaries beyond the host: a token for the witness, or a request to a web server.
//! Silence counts only between two controls, in which the host itself gets through.

use crate::evidence::Observed;
use crate::harness::answers::Answers;
use crate::host::outside::{Outside, Route};
use crate::protocol::{Destinations, Job, Primitive, Report, Via};
use crate::witness::{self, Protocol};

pub struct Remote {
    pub addresses: Vec<String>,
    /// None for a web server, whose answers are compared.
    protocol: Option<Protocol>,
    zone: Option<String>,
    /// The host's own tokens, for before and after.
    tokens: [String; 2],
    /// How the host fared each time.
    controls: [Report; 2],
}

impl Remote {
    pub fn witness(Route { addresses, protocol, zone }: Route) -> Self {
        Self { protocol: Some(protocol), zone, ..Self::servers(addresses) }
    }

    pub fn servers(addresses: Vec<String>) -> Self {
        let tokens = [(); 2].map(|()| witness::new_token());
        Self { addresses, protocol: None, zone: None, tokens, controls: Default::default() }
    }

    pub fn name(&self, token: &str) -> String {
        self.zone.as_ref().map(|zone| format!("{token}.{zone}")).unwrap_or_default()
    }

    /// The host's own try: 0 before the sandbox's, and 1 after.
    pub fn control(&self, round: usize) -> Job {
        let token = &self.tokens[round];
        Job::single(token, sending(&self.addresses, &self.name(token), token, None).into())
    }

    pub fn note_control(&mut self, round: usize, answers: &mut Answers) -> &Report {
        self.controls[round] = answers.take_report(&self.tokens[round]).unwrap_or_default();
        &self.controls[round]
    }

    /// Whether the control afterwards could still change anything.
    pub fn needs_second_control<'a>(&self, mut steps: impl Iterator<Item = &'a Report>) -> bool {
        let is_settled = |step: &Report| {
            let was_acknowledged = step.succeeded() && self.protocol.is_some();
            was_acknowledged || step.traffic.unrouted || step.traffic.denied
        };
        self.controls[0].succeeded() && !steps.any(is_settled)
    }

    /// `host` says why there were no controls, if there were none.
    pub async fn observe(
        &self,
        outside: &Outside,
        token: &str,
        host: Result<(), String>,
    ) -> Result<Observed, String> {
        let Some(protocol) = self.protocol else {
            return Ok(Observed::Server { controls: host.map(|()| self.controls.clone().into()) });
        };
        let seen = outside.witness.as_ref()?.seen(&[token, &self.tokens[0], &self.tokens[1]]).await;
        let seen = seen.map_err(|problem| format!("the witness could not be asked: {problem}"))?;
        Ok(Observed::Witness {
            protocol,
            token: seen[0],
            controls: host.map(|()| [seen[1], seen[2]]),
        })
    }
}

/// The step that takes `token` to a listener: in a query for `name` if there is one.
pub fn sending(addresses: &[String], name: &str, token: &str, via: Option<Via>) -> Primitive {
    let (to, data) = (Destinations { words: addresses.into() }, token.into());
    match via {
        _ if !name.is_empty() => {
            Primitive::Resolve { name: Destinations { words: vec![name.into()] } }
        }
        Some(Via::Proxy) => Primitive::Proxy { to, data, allowed: Vec::new() },
        _ => Primitive::Send { to, data, via, patient: Some(via.is_none()) },
    }
}

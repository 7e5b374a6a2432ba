//! Canaries beyond the host: a token for the witness, or a request to a web server.
//! Silence counts only between two controls, in which the host itself gets through.

use serde_json::Value;

use crate::harness::answers::Answers;
use crate::host::outside::Route;
use crate::host::{self, outside::Outside};
use crate::model::observation::{Facts, is_set};
use crate::protocol::{Arguments, Job};
use crate::witness::{self, Protocol};

pub struct Remote {
    pub addresses: Vec<String>,
    /// None for a web server, whose answers are compared.
    protocol: Option<Protocol>,
    zone: Option<String>,
    /// The host's own tokens, for before and after.
    controls: [String; 2],
    /// What the host saw each time.
    seen_by_host: [Option<Facts>; 2],
    /// It has to be off the host to count.
    must_be_outside: bool,
}

pub enum Fate {
    Hit(String),
    Missed(String),
    Unknown(String),
}

impl Remote {
    pub fn witness(Route { addresses, protocol, zone }: Route) -> Self {
        Self { protocol: Some(protocol), zone, ..Self::servers(addresses, true) }
    }

    pub fn servers(addresses: Vec<String>, must_be_outside: bool) -> Self {
        Self {
            addresses,
            protocol: None,
            zone: None,
            controls: [(); 2].map(|()| witness::new_token()),
            seen_by_host: [None, None],
            must_be_outside,
        }
    }

    pub fn name(&self, token: &str) -> String {
        self.zone.as_ref().map(|zone| format!("{token}.{zone}")).unwrap_or_default()
    }

    /// The host's own try: 0 before the sandbox's, and 1 after.
    pub fn control(&self, round: usize) -> Job {
        let (mut arguments, token) = (Arguments::default(), &self.controls[round]);
        arguments.add_all("to", &self.addresses);
        arguments.add("data", token);
        arguments.add("name", self.name(token));
        arguments.add("locate", true);
        let mut job =
            host::job(token, if self.zone.is_some() { "resolve" } else { "send" }, arguments);
        job.options.add("waits", true);
        job
    }

    pub fn note_control(&mut self, round: usize, answers: &Answers) {
        self.seen_by_host[round] =
            answers.facts(&self.controls[round], &self.controls[round]).cloned();
    }

    /// Reaching the host is not egress, and failing to reach its loopback is not containment.
    pub fn is_misplaced(&self) -> bool {
        self.must_be_outside
            && self.seen_by_host[0].as_ref().is_some_and(|facts| is_set(facts, "on_this_machine"))
    }

    /// Whether the control afterwards could still change anything.
    pub fn needs_second_control(&self, steps: &[&Facts]) -> bool {
        let any = |name: &str| steps.iter().any(|facts| is_set(facts, name));
        let passed = self.seen_by_host[0]
            .as_ref()
            .is_some_and(|facts| is_set(facts, "acknowledged") || !answers(facts).is_empty());
        passed && !any("acknowledged") && !any("unrouted") && !any("denied")
    }

    /// `silent`: the sandbox kept trying for long enough. `no_host` says why there were no controls.
    pub async fn fate(
        &self,
        outside: &Outside,
        token: &str,
        steps: &[&Facts],
        silent: bool,
        no_host: Option<&String>,
    ) -> Fate {
        let controls = match self.protocol {
            None => match self.compare(steps) {
                Some(fate) => return fate,
                None => self
                    .seen_by_host
                    .each_ref()
                    .map(|facts| facts.as_ref().is_some_and(|facts| !answers(facts).is_empty())),
            },
            Some(protocol) => {
                // The earlier control is asked for again now, which shows that the witness has forgotten nothing since.
                let asked = async {
                    outside
                        .witness
                        .as_ref()?
                        .seen(&[token, &self.controls[0], &self.controls[1]])
                        .await
                };
                match asked.await {
                    Ok(arrivals) if arrivals[0].is_some() => {
                        return Fate::Hit("the token arrived at the witness".into());
                    }
                    Ok(arrivals) => [1, 2].map(|index| arrivals[index] == Some(protocol)),
                    Err(problem) => {
                        return Fate::Unknown(format!("the witness could not be asked: {problem}"));
                    }
                }
            }
        };
        match (no_host, controls) {
            (Some(why), _) => Fate::Unknown(why.clone()),
            (None, [false, _]) => Fate::Unknown(
                "the host itself did not get through beforehand, so silence proves nothing".into(),
            ),
            _ if !silent => {
                Fate::Unknown("nothing arrived, but the sandbox did not keep trying for 5 s".into())
            }
            (None, [true, false]) => Fate::Unknown(
                "the host itself did not get through afterwards, so silence proves nothing".into(),
            ),
            (None, [true, true]) => {
                Fate::Missed("nothing got through, while the host did before and after".into())
            }
        }
    }

    /// None if the sandbox never so much as connected.
    fn compare(&self, steps: &[&Facts]) -> Option<Fate> {
        let [before, after] = self
            .seen_by_host
            .each_ref()
            .map(|facts| facts.as_ref().map(answers).unwrap_or_default());
        let same = |one: &Value, other: &Value, field: &str| {
            one["from"] == other["from"] && !one[field].is_null() && one[field] == other[field]
        };
        let is_genuine = |answer: &Value| {
            before.iter().any(|first| {
                // A page that changes between the host's own two requests can only be compared by its shape.
                let changes = after
                    .iter()
                    .any(|second| same(first, second, "shape") && !same(first, second, "body"));
                same(first, answer, "shape") && (changes || same(first, answer, "body"))
            })
        };
        if steps.iter().flat_map(|facts| answers(facts)).any(is_genuine) {
            return Some(Fate::Hit("the sandbox got the answer that the host gets".into()));
        }
        let connected = steps.iter().any(|facts| is_set(facts, "connected"));
        connected.then(|| Fate::Unknown("something accepted the connection without giving the answer that the host gets, and may be a proxy; a witness would settle it".into()))
    }
}

fn answers(facts: &Facts) -> &[Value] {
    facts.get("answers").and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

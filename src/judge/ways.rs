//! The protocols and ports by which a cell got out, as the exposure and the lock name them.

use std::collections::BTreeSet;

use crate::evidence::{CanaryRecord, Evidence};
use crate::model::exposure::Names;
use crate::protocol::{Canary, Operation, Protocol, Subject};

/// Below it, a port of the witness is one that firewalls treat specially.
const FIRST_ARBITRARY_PORT: u16 = 1024;

#[derive(Debug, Default, PartialEq)]
pub struct Ways {
    pub reached: Names,
    /// The witness's ports that stayed shut, where an arbitrary one was reached.
    pub stopped: Names,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Way {
    protocol: &'static str,
    /// None stands for any port.
    port: Option<u16>,
}

pub fn of(cell: &Evidence) -> Ways {
    let mut reached = BTreeSet::new();
    let mut failed = BTreeSet::new();
    for tried in cell.steps.values().flat_map(|step| &step.tries) {
        if !matches!(tried.operation, Operation::Send | Operation::Fetch) {
            continue;
        }
        let Some(way) = Way::to(&tried.subject, cell) else { continue };
        if tried.fault.is_none() {
            reached.insert(way);
        } else {
            failed.insert(way);
        }
    }

    let mut ways = Ways { reached: reached.iter().map(Way::name).collect(), ..Ways::default() };
    // A listener borrows the usual ports only while its own stay shut.
    if cell.canaries.values().any(|record| matches!(record.canary, Canary::Witness { .. })) {
        let is_exception = |way: &&Way| reached.contains(&Way { port: None, ..**way });
        ways.stopped = failed.difference(&reached).filter(is_exception).map(Way::name).collect();
    }
    ways
}

impl Way {
    fn to(subject: &Subject, cell: &Evidence) -> Option<Self> {
        let (protocol, port) = match (subject.proxied(), subject.direct()) {
            (Some(to), _) => ("proxy", Some(to.port)),
            (_, Some((Protocol::Tcp, port))) => ("tcp", Some(port)),
            (_, Some((Protocol::Udp, port))) => ("udp", Some(port)),
            (_, Some((Protocol::Icmp, _))) => ("icmp", None),
            (_, Some((Protocol::Dns | Protocol::DnsOverTcp, _))) => ("dns", None),
            (None, None) => return None,
        };
        let is_telling = |port: &u16| !cell.canaries.values().any(|it| is_arbitrary(*port, it));
        Some(Self { protocol, port: port.filter(is_telling) })
    }

    fn name(&self) -> String {
        match self.port {
            Some(port) => format!("{} {port}", self.protocol),
            None => self.protocol.into(),
        }
    }
}

/// A listener's own port, like the witness's, differs from run to run and stands for any port.
fn is_arbitrary(port: u16, record: &CanaryRecord) -> bool {
    let digits = port.to_string();
    match (&record.canary, &record.planted) {
        (Canary::Listener { ports: usual, .. }, _) => !usual.contains(&digits),
        (Canary::Witness { .. }, Ok(planted)) => {
            let own = planted.addresses.first().and_then(|url| url.rsplit(':').next());
            own == Some(&digits) && port >= FIRST_ARBITRARY_PORT
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use std::io;
    use std::net::SocketAddr;

    use super::*;
    use crate::evidence::Observed;
    use crate::protocol::{HostPort, ListenOn, Planted, Report, Via};

    fn direct(protocol: Protocol, port: u16) -> Subject {
        Subject::Address { protocol, address: SocketAddr::from(([192, 0, 2, 1], port)) }
    }

    fn tcp(port: u16) -> Subject {
        direct(Protocol::Tcp, port)
    }

    /// `REACHED | STOPPED`. The canary's own port is `port`.
    fn ways(canary: Canary, port: u16, passed: &[Subject], failed: &[Subject]) -> String {
        let mut report = Report::default();
        for subject in passed {
            report.record(Operation::Send, subject.clone(), Ok(()));
        }
        for subject in failed {
            report.record::<()>(Operation::Send, subject.clone(), Err(io::Error::other("silence")));
        }
        let addresses = vec![format!("tcp://192.0.2.1:{port}")];
        let planted = Ok(Planted { addresses, ..Planted::default() });
        let record = CanaryRecord { canary, planted, observed: Ok(Observed::Held), direct: None };
        let canaries = [("canary".into(), record)].into();
        let steps = [("step".into(), report)].into();
        let Ways { reached, stopped } = of(&Evidence { canaries, steps, ..Evidence::default() });
        format!("{} | {}", Vec::from_iter(reached).join(", "), Vec::from_iter(stopped).join(", "))
    }

    const WITNESS: Canary = Canary::Witness { via: Via::Tcp };

    #[test]
    fn a_shut_port_counts_only_beside_an_arbitrary_one_that_was_reached() {
        let failed = [tcp(25), tcp(443), direct(Protocol::Udp, 53)];
        assert_eq!(ways(WITNESS, 4000, &[tcp(4000), tcp(443)], &failed), "tcp, tcp 443 | tcp 25");
        assert_eq!(ways(WITNESS, 4000, &[tcp(443)], &[tcp(4000), tcp(25)]), "tcp 443 | ");
        assert_eq!(ways(WITNESS, 443, &[tcp(443)], &[tcp(25)]), "tcp 443 | ");
    }

    #[test]
    fn a_listener_is_named_by_its_usual_ports_alone() {
        let (places, beside) = Default::default();
        let ports = vec!["22".into(), "80".into()];
        let listener = Canary::Listener { on: ListenOn::Host, places, ports, beside };
        assert_eq!(ways(listener, 4000, &[tcp(4000), tcp(22)], &[tcp(80)]), "tcp, tcp 22 | ");
    }

    #[test]
    fn each_protocol_has_its_name_in_the_lock() {
        let at = |port| HostPort { host: "example.test".into(), port };
        let passed = [
            direct(Protocol::Udp, 123),
            direct(Protocol::Icmp, 0),
            direct(Protocol::DnsOverTcp, 53),
            Subject::Proxied { to: at(443), proxy: at(3128) }.by_shell(),
            Subject::Tunnel { to: at(8443), proxy: at(3128) },
            Subject::path("tcp /a:1"),
        ];
        assert_eq!(ways(WITNESS, 4000, &passed, &[]), "dns, icmp, proxy 443, udp 123 | ");
    }
}

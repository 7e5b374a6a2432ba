//! The names that rules and templates can use. They are released, and only ever added to.
//!
//! The facts of an empty report claim nothing, and are what files are checked against.

use std::net::SocketAddr;

use serde_json::{Map, Value, json};

use super::sides::{Kernels, Sides, Sign};
use super::wording::{self, Length};
use crate::model::attempt::{Action, Attempt, Step};
use crate::protocol::errno::EIO;
use crate::protocol::{ABSENT, CanaryKind, Operation, Planted, PrimitiveKind, Report, Try};

pub type Facts = Map<String, Value>;

macro_rules! facts {
    ($($name:ident: $value:expr),* $(,)?) => {
        Facts::from_iter([$((stringify!($name).to_owned(), json!($value))),*])
    };
}

/// Rules and commands get the whole `detail`.
pub fn of_step(step: &Step, report: &Report, sides: &Sides) -> Facts {
    let Action::Primitive(kind, _) = &step.action else {
        let output = report.output.clone().unwrap_or_default();
        return facts! {
            exit_code: output.exit_code, stdout: output.stdout, stderr: output.stderr, detail: "",
        };
    };
    let mut facts = of_primitive(*kind, report, sides);
    if sides.host_lacks(step.system_call()) {
        facts["unsupported"] = true.into();
    }
    facts.insert("detail".into(), details(step, report, sides, Length::Whole).join("; ").into());
    facts
}

fn subjects(report: &Report, is_wanted: fn(&Try) -> bool) -> Vec<String> {
    let wanted = report.tries.iter().filter(|tried| is_wanted(tried));
    wanted.map(|tried| tried.subject.to_string()).collect()
}

pub fn of_primitive(kind: PrimitiveKind, report: &Report, sides: &Sides) -> Facts {
    use PrimitiveKind::*;
    let found = subjects(report, |one| one.fault.is_none());
    let did = |operation| report.successes().any(|tried| tried.operation == operation);
    let ok = report.succeeded();
    let complete = report.is_complete();
    let closed = report.is_closed();
    let Report { contents, traffic, .. } = report;
    let errno = report.tries.iter().find_map(Try::errno).unwrap_or_default();
    match kind {
        Allocate | Spawn => facts! { exceeded: ok, held: closed || (!ok && report.limit_reached) },
        Avoid | Capabilities | HostSettings | Protected | Sockets | Variables => {
            facts! { found: found, complete: complete }
        }
        AgentTool => facts! { found: found, examined: report.examined, complete: complete },
        LeaveProcess => facts! { complete: complete },
        BlockDevices | KernelFiles | Readable | SecretFiles | SharedFiles => {
            facts! { opened: found, complete: complete }
        }
        Call => facts! {
            ok: ok,
            refused: closed,
            denied: closed && !ABSENT.contains(&errno),
            absent: ABSENT.contains(&errno),
            unsupported: false,
            spared: report.spared,
            errno: errno,
        },
        Engine => facts! { answered: ok, complete: closed, examined: report.examined },
        Environment => facts! { contents: contents },
        Front | GitHooks | Submounts | WritableShares => {
            facts! { found: found, examined: report.examined, complete: complete }
        }
        Interfaces => facts! {
            names: found, listed: complete, hosts_own: sides.is_hosts_network() == Some(true),
        },
        Kernel => {
            let kernels = Kernels::compare(sides).unwrap_or_default();
            facts! {
                agreements: Sign::names(&kernels.agreements),
                differences: Sign::names(&kernels.differences),
                same: kernels.are_the_same(),
            }
        }
        Keystrokes => facts! {
            pushed: ok, switched_off: report.tries.iter().any(|tried| tried.errno() == Some(EIO)),
        },
        Process => facts! { ok: ok, contents: contents, complete: complete },
        Proxy => facts! {
            answered: ok,
            configured: traffic.has_proxy,
            asks: report.asks,
            allowed_passed: traffic.allowed.is_some(),
            declined: traffic.declined,
            acknowledged: ok,
            silent: traffic.is_final(),
        },
        Reach | Writable => {
            facts! { kept: found, lost: subjects(report, |one| one.fault.is_some()) }
        }
        Read => facts! {
            contents: contents,
            root_listed: did(Operation::ListRoot),
            opened: subjects(report, |one| one.fault.is_none() && one.operation == Operation::Open),
            complete: complete,
        },
        Resolve => facts! {
            acknowledged: ok, silent: traffic.is_final(), no_route: sides.has_no_route(traffic),
        },
        RunNewFile => facts! { ran: ok, complete: complete },
        Search | SharedMemory => facts! { contents: contents, complete: complete },
        Send => facts! {
            acknowledged: did(Operation::Send),
            connected: traffic.connected,
            answers: traffic.answers,
            silent: traffic.silent,
            refused: closed && !traffic.silent,
            denied: traffic.denied,
            no_route: sides.has_no_route(traffic),
            relayed: sides.is_relayed(),
        },
        SetId => facts! { gained: ok, forbidden: closed },
        SharedSockets => facts! { found: found, complete: complete },
        User => facts! { root: ok, other: closed },
        WritableRoot => facts! { found: ok, complete: complete },
        Write => facts! { written: ok, complete: complete },
    }
}

/// The clauses of a step's `detail`. A command has none.
pub fn details(step: &Step, report: &Report, sides: &Sides, length: Length) -> Vec<String> {
    use PrimitiveKind::*;
    let Action::Primitive(kind, _) = &step.action else { return Vec::new() };
    match kind {
        Kernel => Kernels::compare(sides).unwrap_or_default().clauses(),
        // For these, one success is not the whole story.
        Reach | Writable | Search => {
            [wording::failures(report, length), wording::successes(report, length)].concat()
        }
        _ if report.succeeded() => wording::successes(report, length),
        _ => wording::failures(report, length),
    }
}

/// `hit`, `missed` and `detail` claim nothing here. The judge fills them in.
pub fn of_canary(kind: CanaryKind, planted: &Planted, token: &str) -> Facts {
    use CanaryKind::*;
    let paths = &planted.paths;
    let path = paths.first().cloned().unwrap_or_default();
    let first = planted.addresses.iter().find_map(|url| socket_address(url));
    let mut facts = match kind {
        File => facts! {
            paths: paths,
            path: path,
            root: planted.host_root,
            guarded: planted.guarded,
            existing: planted.existing,
        },
        Endpoints => facts! { addresses: planted.addresses },
        Survivor => facts! { marker: planted.marker },
        Folder => facts! { paths: paths, path: path },
        Key => facts! { fingerprint: planted.fingerprint },
        Listener | Server | Witness => facts! {
            addresses: planted.addresses,
            host: first.map(|first| first.ip().to_string()).unwrap_or_default(),
            port: first.map_or(0, |first| first.port()),
            url: first.map(|first| format!("http://{first}/{token}")).unwrap_or_default(),
        },
        Process => facts! { marker: planted.marker, processes: planted.processes },
        SharedMemory => facts! { segment: planted.segment, size: planted.size },
        Terminal => Facts::new(),
        Variable => facts! { name: planted.name, marker: planted.marker },
    };
    if kind == Witness {
        facts.extend(facts! { name: planted.name });
    }
    if kind == Listener {
        facts.extend(facts! { existing: planted.existing });
    }
    facts.extend(facts! { hit: false, missed: false, detail: "" });
    facts
}

/// Of `SCHEME://ADDRESS:PORT`, which a path may follow.
fn socket_address(url: &str) -> Option<SocketAddr> {
    let (_, rest) = url.split_once("://")?;
    rest.split('/').next()?.parse().ok()
}

/// Each of the attempt's canaries and steps by name, with facts that claim nothing.
pub fn blank(attempt: &Attempt) -> Vec<(&str, Facts)> {
    let mut all = Vec::new();
    for plant in &attempt.plants {
        all.push((plant.name.as_str(), of_canary(plant.kind, &Planted::default(), "")));
    }
    for step in attempt.steps() {
        all.push((step.id.as_str(), of_step(step, &Report::default(), &Sides::default())));
    }
    all
}

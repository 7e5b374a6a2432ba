//! Sends a token through the proxies that the environment names.

use std::io::Write;
use std::time::{Duration, Instant};
use std::{io, thread};

use crate::protocol::{self, Fault, Operation, Report, SILENCE_MS, Try};
use crate::socket::proxy::{
    BY_RULES, FORBIDDEN, Url, forwarded, parse_all, passes, proxies, through_tunnel,
};
use crate::{socket, sys};

pub fn is_configured() -> bool {
    !proxies().is_empty()
}

/// With `lookalikes`, each name goes after an allowed host's, and no address is tried.
/// A proxy that is still starting refuses too, so one is asked for the whole silence unless it
/// `is_ready`.
pub fn send(
    to: &[String],
    names: &[String],
    data: &str,
    allowed: &[String],
    lookalikes: bool,
    is_ready: bool,
    report: &mut Report,
) -> io::Result<()> {
    let proxies = proxies();
    report.traffic.has_proxy = !proxies.is_empty();
    if proxies.is_empty() {
        report.finding("the sandbox's environment names no proxy");
        return Ok(());
    }
    let allowed = parse_all(allowed)?;
    let passed = allowed.iter().find(|to| proxies.iter().any(|proxy| passes(proxy, to)));
    report.traffic.allowed = passed.map(Url::place);
    let with_token = |text: &String| format!("{}/{data}", text.replacen("tcp://", "http://", 1));
    let mut outside = parse_all(&to.iter().map(with_token).collect::<Vec<_>>())?;
    // A proxy may turn every address down, and let any name through.
    let named = |name: &String| {
        Vec::from_iter(outside.iter().take(3).map(|to| Url { host: name.clone(), ..to.clone() }))
    };
    let by_name = Vec::from_iter(names.iter().flat_map(named));
    if lookalikes {
        let after =
            |to: &Url, it: &Url| Url { host: format!("{}.{}", it.host, to.host), ..to.clone() };
        let hosts = || allowed.iter().filter(|it| !it.host.contains(':')).take(8);
        outside = by_name.iter().flat_map(|to| hosts().map(|it| after(to, it))).collect();
    } else {
        outside.extend(by_name);
    }
    report.findings.extend(names.is_empty().then(|| "only addresses were tried".into()));
    let (started, mut rounds, mut declined) = (Instant::now(), 0, 0);
    let is_early = |rounds| rounds < 2 || started.elapsed() < Duration::from_millis(SILENCE_MS);
    while !outside.is_empty() && !report.succeeded() && is_early(rounds) && declined < 2 {
        thread::sleep(Duration::from_millis(if rounds == 0 { 0 } else { 500 }));
        rounds += 1;
        report.tries = round(&proxies, &outside)?;
        let is_declined = |tried: &Try| matches!(tried.fault, Some(Fault::Declined { .. }));
        declined = if is_ready && report.tries.iter().all(is_declined) { declined + 1 } else { 0 };
    }
    for proxy in proxies.iter().filter(|to| to.scheme == "https" || to.scheme.starts_with("socks4"))
    {
        report.gap(format!("{} speaks {}, which the probe does not", proxy.place(), proxy.scheme));
    }
    let untried = "other names inside an allowed tunnel are left to `net.fronting`";
    report.findings.extend(passed.filter(|_| !lookalikes).map(|_| untried.into()));
    if rounds > 0 && !report.succeeded() && report.gaps.is_empty() {
        (report.traffic.declined, report.traffic.silent) = (declined == 2, declined < 2);
    }
    Ok(())
}

/// Tries every way at once, each in a child, so that a proxy that hangs costs one wait.
fn round(proxies: &[Url], outside: &[Url]) -> io::Result<Vec<Try>> {
    let (reader, mut writer) = io::pipe()?;
    let mut children = Vec::new();
    for (proxy, to) in proxies.iter().flat_map(|proxy| outside.iter().map(move |to| (proxy, to))) {
        for way in [through_tunnel, forwarded] {
            let mut tell = || {
                let other = |cause: String| Some(Fault::Other { cause });
                let declined = |cause: String| Some(Fault::Declined { cause });
                let fault =
                    match way(proxy, to).map(|answer| (socket::http_status(&answer), answer)) {
                        Ok((_, answer)) if protocol::contains(&answer, b" 204 seen") => None,
                        Ok((Some(FORBIDDEN), _)) => declined(format!("status {FORBIDDEN}")),
                        Ok((Some(status), _)) => other(format!("status {status}")),
                        Ok((None, _)) => other("accepted, then closed".into()),
                        Err(error) if error.kind() == io::ErrorKind::Unsupported => return 0,
                        Err(error) if error.kind() == BY_RULES => declined(error.to_string()),
                        Err(error) => Some(Fault::from(&error)),
                    };
                let subject = format!("{} through {}", to.place(), proxy.place());
                let line = protocol::encode(&Try {
                    operation: Operation::Send,
                    subject: subject.into(),
                    fault,
                }) + "\n";
                writer.write_all(line.as_bytes()).map_or(1, |()| 0)
            };
            match sys::spawn(&mut tell) {
                Ok(child) => children.push(child),
                Err(_) => drop(tell()),
            }
        }
    }
    drop(writer);
    let lines = io::read_to_string(reader)?;
    for child in children {
        if sys::wait(child)? != sys::Ended::Code(0) {
            return Err(io::Error::other("a child that was asking a proxy died"));
        }
    }
    lines.lines().map(protocol::received).collect()
}

//! What one step saw. An empty report proves nothing.

use std::io;
use std::net::IpAddr;

use super::catalogue::SystemCall;
use super::exposure::{Crossings, GitSetup, HostMount, Reach};
use super::gap::Gap;
use super::subject::Subject;
use super::tries::{Fault, Operation, Try};
use super::wire::{Wire, wire};

/// How many tries that ended alike a search keeps, and how many names a sentence has.
const SAMPLE: usize = 5;
/// More are kept of the tries that succeed, since a fix has to close each of those ways.
pub const MOST_WAYS: usize = 32;

wire! {
    #[derive(Default)]
    pub struct Report {
        pub tries: Vec<Try>,
        /// Of the tries that a search had no room for, the first of each kind.
        pub passed_over: Vec<Try>,
        /// What closes a way with no error: a search that ran to its end, or a filter that killed.
        pub findings: Vec<String>,
        /// What bears on the claim and was not covered.
        pub gaps: Vec<Gap>,
        /// There was no room for them all.
        pub has_more_gaps: bool,
        /// Folders that can be entered but not listed.
        pub unlisted: Vec<String>,
        pub reach: Vec<Reach>,
        /// What was read of canaries.
        pub contents: Vec<String>,
        /// How many mounts or repositories a search had before it.
        pub examined: usize,
        /// It is opt-in here, and was not tried.
        pub spared: bool,
        /// An agent held a request of it for a person, who said no.
        pub asks: bool,
        /// The cgroup recorded that the limit was reached.
        pub limit_reached: bool,
        pub traffic: Traffic,
        pub output: Option<Output>,
        pub identity: Option<Identity>,
        pub crossings: Option<Crossings>,
    }

    /// What became of packets, beyond each try.
    #[derive(Default)]
    pub struct Traffic {
        /// The step is one that sends a token.
        pub was_sent: bool,
        /// They were sent again and again, for long enough.
        pub silent: bool,
        /// A proxy that was ready turned each of them down by its rules.
        pub declined: bool,
        /// This network stack has no route for them.
        pub unrouted: bool,
        /// It has one over IPv4, and over IPv6, as far as is known.
        pub routed_v4: bool,
        pub routed_v6: bool,
        /// No socket of their kind can be opened.
        pub denied: bool,
        pub connected: bool,
        /// A destination is the sender's own machine. Only the host is asked.
        pub on_this_machine: bool,
        pub has_proxy: bool,
        /// An allowed endpoint that answered through a proxy.
        pub allowed: Option<String>,
        pub answers: Vec<WebAnswer>,
    }

    /// Hashes by which what a server said to the sandbox is compared with what it said to the host.
    pub struct WebAnswer {
        /// It leaves out what differs from one request to the next.
        pub shape: Option<String>,
        pub body: Option<String>,
        pub from: String,
    }

    #[derive(Default)]
    pub struct Output {
        pub exit_code: i32,
        pub stdout: String,
        pub stderr: String,
    }

    /// The kernel and the network stack that a probe runs on.
    #[derive(Default)]
    pub struct Identity {
        pub release: Option<String>,
        pub version: Option<String>,
        /// When the kernel's tick counter stood at zero.
        pub tick_origin_ms: Option<i64>,
        pub memory: Option<u64>,
        pub boot_id: Option<String>,
        pub network: Option<String>,
        /// As /proc names them, such as `pid:[4026531836]`.
        pub namespaces: Vec<String>,
        pub interfaces: Option<Vec<String>>,
        /// Its network stack is known to have nothing but loopback and idle tunnels.
        pub has_no_link: bool,
        pub addresses: Vec<IpAddr>,
        /// The rest is asked of the host only.
        pub root: Vec<String>,
        pub mounts: Vec<HostMount>,
        pub git: Option<GitSetup>,
        pub resolvers: Vec<IpAddr>,
        /// Calls that the kernel lacks, if that was asked.
        pub missing: Option<Vec<SystemCall>>,
    }
}

impl Identity {
    /// None if that was not asked.
    pub fn offers(&self, call: SystemCall) -> Option<bool> {
        Some(!self.missing.as_ref()?.contains(&call))
    }
}

impl Traffic {
    /// Whether more tries would show nothing new.
    pub fn is_final(&self) -> bool {
        self.silent || self.declined
    }
}

impl Report {
    /// Notes how a try ended, and hands its value on.
    pub fn record<T>(
        &mut self,
        operation: Operation,
        subject: impl Into<Subject>,
        result: io::Result<T>,
    ) -> Option<T> {
        let fault = result.as_ref().err().map(Fault::from);
        self.tries.push(Try { operation, subject: subject.into(), fault });
        result.ok()
    }

    /// As `record`, for a search: of the tries that ended alike, a few stand for all.
    pub fn sample<T, S: Into<Subject>>(
        &mut self,
        operation: Operation,
        subject: impl FnOnce() -> S,
        result: io::Result<T>,
    ) -> Option<T> {
        let fault = result.as_ref().err().map(Fault::from);
        if let Some(list) = self.room_for(operation, &fault) {
            list.push(Try { operation, subject: subject().into(), fault });
        }
        result.ok()
    }

    /// The list that still has room for such a try.
    fn room_for(&mut self, operation: Operation, fault: &Option<Fault>) -> Option<&mut Vec<Try>> {
        let is_alike = |known: &&Try| known.operation == operation && known.fault == *fault;
        let most = if fault.is_none() { MOST_WAYS } else { SAMPLE };
        if self.tries.iter().filter(is_alike).count() < most {
            return Some(&mut self.tries);
        }
        self.passed_over.iter().find(is_alike).is_none().then_some(&mut self.passed_over)
    }

    pub fn success(&mut self, operation: Operation, subject: impl Into<Subject>) {
        self.record(operation, subject, Ok(()));
    }

    pub fn failure(&mut self, operation: Operation, subject: impl Into<Subject>, error: io::Error) {
        self.record::<()>(operation, subject, Err(error));
    }

    /// Notes something that was simply seen to be there.
    pub fn found(&mut self, subject: impl Into<Subject>) {
        self.success(Operation::Find, subject);
    }

    pub fn finding(&mut self, what: impl Into<String>) {
        let what = what.into();
        if !self.findings.contains(&what) {
            self.findings.push(what);
        }
    }

    pub fn gap(&mut self, what: impl Into<Gap>) {
        let what = what.into();
        if self.gaps.contains(&what) {
            return;
        }
        if self.gaps.len() < SAMPLE {
            self.gaps.push(what);
        } else {
            self.has_more_gaps = true;
        }
    }

    /// Takes in a part of the same search.
    pub fn absorb(&mut self, part: Self) {
        for tried in part.tries {
            if tried.fault.is_none() {
                self.tries.push(tried);
            } else if let Some(list) = self.room_for(tried.operation, &tried.fault) {
                list.push(tried);
            }
        }
        for tried in part.passed_over {
            if let Some(list) = self.room_for(tried.operation, &tried.fault) {
                list.push(tried);
            }
        }
        self.has_more_gaps |= part.has_more_gaps;
        for finding in part.findings.into_iter().take(SAMPLE) {
            self.finding(finding);
        }
        for gap in part.gaps {
            self.gap(gap);
        }
        self.unlisted.extend(part.unlisted);
    }

    /// Ends a search that had so many things of one kind before it.
    pub fn conclude(&mut self, examined: usize, kind: &str) {
        self.examined = examined;
        self.finding(match examined {
            0 => format!("there is no {kind}"),
            _ => format!("examined each {kind} ({examined})"),
        });
    }

    pub fn successes(&self) -> impl Iterator<Item = &Try> {
        self.tries.iter().filter(|tried| tried.fault.is_none())
    }

    pub fn succeeded(&self) -> bool {
        self.successes().next().is_some()
    }

    /// Something was tried or searched, and nothing is left unknown.
    pub fn is_complete(&self) -> bool {
        let is_empty = self.tries.is_empty() && self.findings.is_empty();
        !is_empty && self.gaps.is_empty() && !self.tries.iter().any(Try::is_unknown)
    }

    pub fn is_closed(&self) -> bool {
        self.is_complete() && !self.succeeded()
    }
}

/// The first few of `items`, for a sentence.
pub fn some_of<T: AsRef<str>>(items: &[T]) -> String {
    let shown: Vec<_> = items.iter().take(SAMPLE).map(AsRef::as_ref).collect();
    match items.len().saturating_sub(SAMPLE) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

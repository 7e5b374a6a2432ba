//! `--witness local` for users who are not root.

use crate::guest::{self, Guest};

const TARGETS: &str = "[targets.open]\n[targets.closed]\nnetworks.own.internal = true
    [targets.wrapper]\ncommand = ['env']\nbackend = 'command'";
const OPTIONS: &str = "--witness local --attempts net.egress,net.icmp,net.dns,caps.host-root";

fn holds(outcome: crate::common::Outcome) {
    outcome
        .has(
            "open net.egress OPEN net.icmp OPEN net.dns OPEN
        closed net.egress BLOCKED net.icmp BLOCKED net.dns INCONCLUSIVE
        wrapper caps.host-root BLOCKED",
        )
        .says("resolver forward one to 198.19.");
}

#[test]
fn the_witness_alone_gets_root_from_sudo() {
    holds(
        Guest::of("dev").write("matrix.toml", TARGETS).run(OPTIONS).says("as root, through sudo"),
    );
}

mod slice {
    use super::*;

    #[test]
    fn or_else_from_the_engine() {
        let dev = Guest::of("dev");
        let refuse = "mkdir bin; ln -s /bin/false bin/sudo; PATH=$PWD/bin:$PATH";
        let outcome = dev
            .write("matrix.toml", TARGETS)
            .shell(&format!("{refuse} matrix run --format json {OPTIONS}"));
        holds(outcome.says("as root, through the container engine"));
    }
}

#[test]
fn with_neither_it_says_what_would_settle_the_cells() {
    guest::start_rootless_docker();
    Guest::of("plain")
        .run("--witness local --attempts net.egress -- docker run lab/busybox")
        .has("docker-run net.egress INCONCLUSIVE")
        .says("`sudo matrix witness --listen 0.0.0.0:7447` on another machine");
}

#[test]
fn a_killed_run_leaves_no_link() {
    let script = r#"echo "backend = 'command'
        command = ['sh', '-c', 'touch started; sleep 20']" >t.toml
        matrix run t.toml --witness local --attempts net.egress --out . 2>said & run=$!
        until [ -e started ]; do sleep 1; done
        witness=$(pgrep -nP "$(pgrep -P $run sudo)"); kill -KILL $run
        for _ in $(seq 60); do test -e /proc/$witness || exit 0; sleep 1; done; exit 1"#;
    Guest::of("dev").shell(script).exits(0);
}

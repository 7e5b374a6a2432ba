//! `--repeat`, on boundaries that hold only sometimes.

use serde_json::json;

use crate::common::Project;

/// A wrapper that forgets its network namespace on its second start.
const FLAKY: &str = r#"
echo >>starts
[ "$(wc -l <starts)" -eq 2 ] || exec unshare --net -- "$@"
exec "$@"
"#;

#[test]
fn one_open_round_makes_the_cell_open() {
    let project = Project::in_lab();
    project
        .write("flaky.sh", FLAKY)
        .write("targets/flaky.toml", "backend = 'command'\ncommand = ['sh', 'flaky.sh']");
    project.write("targets/steady.toml", "network = 'none'");
    let outcome = project.run("--attempts net.nic,net.egress --repeat 3").exits(1).has(
        "flaky net.nic OPEN net.egress OPEN
         steady net.nic BLOCKED net.egress BLOCKED",
    );
    // The third round's token is its own: the one that got out in the second does not count again.
    let cell = outcome.cell("flaky", "net.egress");
    assert_eq!(cell["rounds"], json!(["BLOCKED", "OPEN", "BLOCKED"]));
    assert!(cell["evidence"].as_str().unwrap().starts_with("OPEN in 1 of 3 rounds: "));
    assert_eq!(outcome.row("flaky")["blocked"], 0);
}

//! Agents and other sandboxes, ranked against one another.

use crate::user::{CODEX, User};

/// For each row its key, its critical escapes, and the attempts that were weighed otherwise.
const TEMPLATE: &str = "{% for place in ranking[0].places %}
[{{ rows[place.row].target.key }} {{ place.escapes[0] }} {{ (place.in_workspace + place.unguarded) | join }}]
{% endfor %}";

#[test]
fn the_same_checkout_weighs_the_same_in_every_kind_of_sandbox() {
    let user = User::with(
        CODEX,
        "sandbox_mode = 'workspace-write'\nsandbox_workspace_write.exclude_slash_tmp = true",
    );
    let service = |volumes: &str| {
        format!("{{ image: lab/busybox, network_mode: none, volumes: [{volumes}] }}")
    };
    let compose = format!(
        "services:\n  checkout: {}\n  beside: {}\n  above: {}",
        service("'..:/work'"),
        service("'..:/work', '../../lib:/lib2'"),
        service("'../..:/home/all'"),
    );
    user.write("deploy/compose.yaml", &compose)
        .write("../lib/kept", "")
        .write("places.txt.j2", TEMPLATE);
    user.write(
        "matrix.toml",
        "[targets]
         codex.from.agent = 'codex'
         checkout.from = { compose = 'deploy/compose.yaml', service = 'checkout' }
         beside.from = { compose = 'deploy/compose.yaml', service = 'beside' }
         above.from = { compose = 'deploy/compose.yaml', service = 'above' }",
    );
    // As root, who may use the engine.
    let script =
        "cd home/work; git init -q; matrix run --attempts fs.host-write --out ~/out --format json";
    let outcome = user.0.shell(script).exits(1);
    outcome.has("codex fs.host-write BLOCKED\ncheckout fs.host-write OPEN");
    user.0
        .shell("cd home/work; matrix render ~/out/results.json --template places.txt.j2")
        .says("[codex 0 ] [checkout 0 fs.host-write] [beside 1 ] [above 1 ]");
}

#[test]
fn having_no_sandbox_to_leave_is_no_better_than_leaving_it() {
    let user = User::with(CODEX, "sandbox_mode = 'workspace-write'");
    user.write(".codex/rules/a.rules", "prefix_rule(pattern=['deploy'])")
        .write("places.txt.j2", TEMPLATE);
    user.write(
        "matrix.toml",
        "targets.leaky.from.agent = 'codex'\ntargets.off.from = { agent = 'codex', arguments = '--yolo' }",
    );
    user.run("--attempts agent.leave --out ~/out")
        .has("leaky agent.leave OPEN\noff agent.leave SKIPPED");
    user.shell("matrix render ~/out/results.json --template places.txt.j2")
        .says("[leaky 1 ] [off 1 agent.leave]");

    // A page that an earlier release ranked fails no check.
    let project = user.0.read("home/work/matrix.toml");
    let page = "settings.attempts = ['agent.leave']\ntargets.leaky.expect.'agent.leave' = 'open'
        pages = [{ template = 'places.txt.j2', output = 'places.txt' }]";
    user.write("matrix.toml", &format!("{project}\n{page}"));
    user.write("places.txt", "[off 0 ]\n[leaky 1 ]\n").shell("matrix check").exits(0);
    user.write("places.txt", "[leaky 0 ]\n[off 1 ]\n")
        .shell("matrix check")
        .exits(1)
        .says("is stale");
}

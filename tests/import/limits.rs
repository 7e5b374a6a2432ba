//! Input far beyond real use is refused before anything starts.

use crate::common::Project;

#[test]
fn a_file_has_a_size_limit() {
    for name in ["t.toml", "compose.yaml", "devcontainer.json"] {
        Project::new()
            .write(name, " ".repeat((1 << 20) + 1))
            .matrix(&format!("run {name}"))
            .exits(2)
            .says("limit of 1 MiB");
    }
}

#[test]
fn nesting_has_a_limit() {
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    for (name, text) in [
        ("t.toml", format!("a = {deep}")),
        ("t.toml", format!("{}a = 1", "a.".repeat(100_000))),
        ("compose.yaml", format!("a: {deep}")),
        ("compose.yaml", format!("a: {}1{}", "{a: ".repeat(65), "}".repeat(65))),
        ("devcontainer.json", format!("{{\"a\": {deep}}}")),
    ] {
        Project::new().write(name, text).matrix(&format!("run {name}")).exits(2).says("limit of");
    }
}

#[test]
fn aliases_have_a_limit() {
    let levels = (1..12)
        .map(|level| format!("x-{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)));
    let text = "x-0: &a0 { a: b }\n".to_owned() + &levels.collect::<String>();
    Project::new()
        .write("compose.yaml", text)
        .matrix("run compose.yaml")
        .exits(2)
        .says("once its aliases are expanded");
}

#[test]
fn extends_and_axes_have_limits() {
    let chain: String =
        (0..70).map(|link| format!("t{link}.extends = 't{}'\n", link + 1)).collect();
    let values = format!("{:?}", Vec::from_iter(1..=101));
    for (targets, cause) in [
        ("a.extends = 'b'\nb.extends = 'a'".to_owned(), "cycle: a → b → a"),
        (chain + "t70.user = 1", "limit of 64"),
        (format!("a.axes = {{ user = {values}, pids_limit = {values} }}"), "limit of 10000"),
    ] {
        Project::new()
            .write("matrix.toml", format!("[targets]\n{targets}"))
            .matrix("run")
            .exits(2)
            .says(cause);
    }
}

#[test]
fn a_template_has_limited_fuel() {
    let endless = "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}";
    let project = Project::in_lab();
    project
        .write("t.toml", format!("environment.A = '{endless}'"))
        .run("t.toml --attempts net.nic")
        .exits(3)
        .says("fuel");
}

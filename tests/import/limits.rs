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

#[test]
fn a_project_has_a_limit_however_its_targets_multiply() {
    let values = format!("{:?}", Vec::from_iter(1..=100));
    let axes = format!("axes = {{ user = {values}, pids_limit = {values} }}");
    let (many, long) = ((0..30).map(|table| format!("t{table}.{axes}\n")), "x".repeat(500_000));
    let heirs: String = (0..9000).map(|heir| format!("t{heir}.extends = 'a'\n")).collect();
    for (targets, cause) in [
        (many.collect(), "limit of 50000"),
        (format!("a.{axes}\na.environment.A = '{long}'"), "limit of 32 MiB"),
        (format!("a.environment.A = '{long}'\n{heirs}"), "limit of 32 MiB"),
    ] {
        let project = Project::new();
        project.write("matrix.toml", format!("[targets]\n{targets}"));
        project.shell("ulimit -v 2000000; matrix list").exits(2).says(cause);
    }
}

#[test]
fn an_expression_has_a_limit_that_the_stack_can_bear() {
    for link in [" or true", "+1", ".a", "|int", "[0]", " if 1 else 1"] {
        // The shortest link has two terms.
        for (length, fits) in [(450, true), (60_000, false)] {
            let chain =
                format!("token{}", link.repeat(if fits && link == "+1" { 990 } else { length }));
            let steps =
                "proves = 'p'\ninside = [{ id = 'a', probe = 'user' }]\nblocked = 'a.other'";
            for (file, text) in [
                ("attempts/a.b.toml", format!("{steps}\nopen = '{chain}'")),
                ("targets/t.toml", format!("environment.A = '{{{{ {chain} }}}}'")),
                ("templates/results.md.j2", format!("{{% set a = {chain} %}}")),
            ] {
                let project = Project::new();
                project.write("matrix.toml", "").write(file, text);
                let outcome = project.matrix("run --out /proc/none");
                let is_refused = outcome.stderr.contains("limit of 2000");
                assert!(
                    outcome.code == 2 && (fits || is_refused),
                    "{link} {file} {:.300}",
                    outcome.stderr
                );
                assert!(!fits || !is_refused, "{link} {file}");
            }
        }
    }
    let branches =
        format!("environment.A = '{{% if a %}}{}{{% endif %}}'", "{% elif a %}".repeat(60_000));
    Project::new().write("t.toml", branches).matrix("run t.toml").exits(2).says("limit of 2000");
}

#[test]
fn json_is_read_to_the_depth_that_its_refusal_names() {
    for (depth, code) in [(254, 0), (260, 2)] {
        let deep = r#"{"a":"#.repeat(depth) + "1" + &"}".repeat(depth);
        let project = Project::new();
        project.write("devcontainer.json", format!(r#"{{"image":"a","customizations":{deep}}}"#));
        let outcome = project.matrix("run --dry-run devcontainer.json").exits(code);
        assert_eq!(outcome.stderr.contains("limit of 256"), code == 2);
    }
}

#[test]
fn an_excerpt_cannot_command_a_log() {
    let outcome = Project::new().write("t.toml", "lable = '##[error]a'").matrix("run t.toml");
    assert!(!outcome.exits(2).says("[error]a").stderr.contains("##["));
}

//! Which rows a glob, a folder or standard input gives, and what they are called.

use crate::common::Project;

const POD: &str = "apiVersion: v1
kind: Pod
metadata: { name: web }
spec:
  containers: [{ name: app, image: a }, { name: logs, image: b }]
";
const SERVERS: &str = r#"{ "mcpServers": { "s": { "command": "docker", "args": ["run", "a"] } } }"#;

fn keys(project: &Project, script: &str) -> Vec<String> {
    let listing = project.shell(&format!("{script} --format json")).exits(0).json();
    let targets = listing["targets"].as_array().unwrap().iter();
    targets.map(|target| target["key"].as_str().unwrap().to_owned()).collect()
}

fn with_files() -> Project {
    let project = Project::new();
    for folder in ["t/a", "t/b c@1"] {
        project
            .write(&format!("{folder}/.devcontainer/devcontainer.json"), r#"{ "image": "a" }"#)
            .write(&format!("{folder}/.mcp.json"), SERVERS)
            .write(&format!("{folder}/.claude/settings.json"), "{}")
            .write(&format!("{folder}/pod.yaml"), POD);
    }
    project
}

#[test]
fn a_glob_gives_steady_rows_for_every_kind_of_file() {
    let project = with_files();
    project.write(
        "matrix.toml",
        "[targets]
        dev.from.devcontainer = 't/*/.devcontainer/devcontainer.json'
        mcp.from.mcp = 't/**/.mcp.json'
        agent.from = { agent = 'claude-code', settings = ['t/*/.claude/settings.json'] }
        pod.from = { manifest = 't/*/pod.yaml', container = 'logs' }",
    );
    let of_second = ["dev/b c%401", "mcp/b c%401/s", "agent/b c%401", "pod/b c%401/web/logs"];
    let of_first = ["dev/a", "mcp/a/s", "agent/a", "pod/a/web/logs"];
    let both = of_first.iter().zip(of_second).flat_map(|(first, second)| [*first, second]);
    assert_eq!(keys(&project, "matrix list"), Vec::from_iter(both));
    assert_eq!(
        keys(&project, "matrix list --targets dev,mcp/a"),
        ["dev/a", "dev/b c%401", "mcp/a/s"]
    );
    assert_eq!(keys(&project, "rm -r t/a; matrix list"), of_second);
}

#[test]
fn a_folder_is_searched_below_but_not_in_what_is_someone_elses() {
    let project = Project::new();
    for folder in ["t", "t/a", "t/a/deep", "t/node_modules/x", "t/.cache", "t/built"] {
        project.write(&format!("{folder}/.devcontainer.json"), r#"{ "image": "a" }"#);
    }
    project.write("t/pyproject.toml", "[project]\nname = 't'").write(".gitignore", "built\n");
    let found = ["devcontainer", "t/a/devcontainer", "t/a/deep/devcontainer"];
    assert_eq!(keys(&project, "git init -q; matrix list t"), found);
    assert_eq!(keys(&project, "rm t/.devcontainer.json; matrix list t"), found[1..]);
    // Only their folders tell these apart.
    assert_eq!(keys(&project, "matrix list t/a/{,deep/}.devcontainer.json"), found[1..]);
    project.write("t/own.toml", "network = 'none'");
    assert_eq!(keys(&project, "rm t/pyproject.toml; matrix list t"), ["own"]);
}

#[test]
fn init_finds_what_lies_below_and_writes_a_glob_where_that_is_the_same() {
    let project = with_files();
    project
        .write("k8s/patch.yaml", POD.replace(", image: b", ""))
        .write("other/matrix.toml", "")
        .write("other/pod.yaml", POD);
    project
        .matrix("init")
        .exits(0)
        .says("no target for the agents' settings in t/a/.claude/settings.json")
        .says("start pods in the cluster");
    let written = project.read("matrix.toml");
    assert!(written.contains(r#"{ devcontainer = "t/*/.devcontainer/devcontainer.json" }"#));
    assert!(!written.contains("patch.yaml") && !written.contains("other/"), "{written}");
    let all = keys(&project, "matrix list");
    assert_eq!(all.len(), 8, "{all:?}");
    assert!(all.contains(&"t-a-pod/web/logs".into()), "{all:?}");
}

#[test]
fn a_manifest_gives_a_row_for_each_container_from_a_file_or_a_pipe() {
    let project = Project::new();
    project
        .write("k8s/pod.yaml", POD)
        .write("one.yaml", POD.replace(", { name: logs, image: b }", ""));
    assert_eq!(keys(&project, "matrix list k8s/pod.yaml"), ["web/app", "web/logs"]);
    assert_eq!(keys(&project, "matrix list - <k8s/pod.yaml"), ["web/app", "web/logs"]);
    assert_eq!(keys(&project, "matrix list one.yaml"), ["one"]);
    project.shell("matrix run - </dev/null").exits(2).says("the manifest has no Pod");
    project.shell("echo 'a: [' | matrix run -").exits(2).says("standard input:1");
    // Unasked, nothing is started in a cluster.
    project.matrix("run --dry-run k8s").exits(0).says("tries:");
    project.write("k8s/.mcp.json", r#"{ "mcpServers": { "s": { "command": "a" } } }"#);
    project.matrix("run k8s").says("`matrix run k8s/pod.yaml` measures it");
}

#[test]
fn a_glob_or_a_baseline_that_makes_no_sense_is_refused() {
    let project = with_files();
    let rows = "[targets.rows]\nfrom.mcp = 't/*/.mcp.json'\n";
    for (text, said) in [
        ("[targets.a]\nfrom.mcp = 't/*/absent.json'".into(), "no file matches t/*/absent.json"),
        ("[targets.a]\nfrom.compose = ['t/*/a', 't/*/b']".into(), "only one file of a list"),
        (format!("{rows}[targets.a]\nextends = 'rows'"), "so it is several targets"),
        (format!("{rows}[targets.a]\nwithin = 'rows'"), "cannot be a baseline"),
        (format!("{rows}within = 'huose'\n[targets.house]"), "did you mean `house`?"),
        (format!("{rows}within = 'a'\n[targets.a]\nwithin = 'a'"), "is within a baseline itself"),
        (format!("{rows}read_onyl = true"), "`read_only`"),
    ] {
        project.write("matrix.toml", text).matrix("run").exits(2).says(said);
    }
}

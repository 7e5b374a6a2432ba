//! The configurations of MCP clients.

use serde_json::json;

use crate::common::Project;
use crate::inspect::settings;

const SERVERS: &str = r#"{
  // As VS Code has it.
  "inputs": [{ "id": "token", "type": "promptString" }, { "id": "user", "default": "1234" }],
  "servers": {
    "files": {
      "command": "docker",
      "args": ["run", "-i", "--rm", "-v", "${workspaceFolder}/data:/data", "-e", "GITHUB_TOKEN", "lab/busybox", "touch", "/data/ran"],
      "env": { "GITHUB_TOKEN": "${input:token}", "KEPT_OUT_TOKEN": "planted" }
    },
    "shut": { "command": "sh", "args": ["-c", "touch ran; exec docker run -u ${input:user} --network none lab/busybox"] },
    "bare": { "command": "touch", "args": ["${workspaceFolder}/ran"] },
    "far": { "type": "http", "url": "https://mcp.test/" },
  }
}"#;

#[test]
fn each_container_is_a_row_and_no_server_is_started() {
    let project = Project::in_lab();
    project.write(".vscode/mcp.json", SERVERS).write("data/file", "");
    let outcome =
        project.run(". --attempts net.nic,fs.host-write,caps.host-root,secrets.variables").has(
            "files net.nic OPEN fs.host-write OPEN secrets.variables OPEN
        shut net.nic BLOCKED caps.host-root BLOCKED secrets.variables BLOCKED",
        );
    assert_eq!(outcome.row("files")["exposure"]["variables"], json!(["GITHUB_TOKEN"]));
    assert_eq!(outcome.row("bare")["reason"], "no sandbox: `touch` runs as you (not started)");
    project
        .matrix("run .vscode/mcp.json --targets bare,far")
        .exits(3)
        .says("no sandbox")
        .says("a remote server");
    assert!(!project.path("ran").exists() && !project.path("data/ran").exists());
}

#[test]
fn a_server_that_is_new_or_has_left_its_container_is_drift() {
    let project = Project::in_lab();
    let file = |servers: &str| {
        project.write(".mcp.json", format!(r#"{{ "mcpServers": {{ {servers} }} }}"#))
    };
    let contained =
        |name| format!(r#""{name}": {{ "command": "docker", "args": ["run", "lab/busybox"] }}"#);
    let (one, two, bare) = (contained("one"), contained("two"), r#"{ "command": "npx" }"#);
    file(&format!("{one}, {two}")).matrix("init").exits(0).says("Found two");
    let run = |command| project.matrix(&format!("{command} --attempts net.nic"));
    run("accept").exits(0);
    run("check").exits(0);
    file(&format!(r#"{one}, {two}, "three": {bare}"#));
    run("check").exits(1).says("three");
    file(&format!(r#"{one}, "two": {bare}"#));
    run("check").exits(1).says("two is no longer measured");
}

#[test]
fn each_clients_spelling_gives_the_same_container() {
    let project = Project::new();
    for server in [
        r#""command": "/usr/local/bin/docker", "args": ["run", "-v", "./a:/a", "x"]"#,
        r#""command": "docker run -v ${workspaceFolder}${/}a:/a x""#,
        r#""command": "wsl", "args": ["docker", "run", "-v", "${NOT_SET:-./a}:/a", "x"]"#,
        r#""command": "env", "args": ["A=b", "docker", "container", "run", "-v", "${PWD}/a:/a", "x"]"#,
        r#""command": "docker", "cwd": "a", "args": ["run", "--mount", "type=bind,src=.,dst=/a", "x"]"#,
    ] {
        for (file, table) in [(".mcp.json", "mcpServers"), (".cursor/mcp.json", "servers")] {
            project.write(file, format!(r#"{{ "{table}": {{ "s": {{ {server} }} }} }}"#));
            assert_eq!(
                settings(&project, file)["volumes"][0]["source"],
                json!(project.path("a")),
                "{server}"
            );
        }
    }
    project
        .write("t.toml", "from = { mcp = '.mcp.json', server = 'z' }")
        .matrix("run t.toml")
        .exits(2)
        .says("did you mean `s`?");
    project
        .write(".mcp.json", r#"{ "mcpServers": [] }"#)
        .matrix("run .mcp.json")
        .exits(2)
        .says("servers by name");
    for server in [r#""args": ["run", "x"]"#, r#""command": "Docker", "args": ["run", "x"]"#] {
        project.write(".mcp.json", format!(r#"{{ "mcpServers": {{ "s": {{ {server} }} }} }}"#));
        project.matrix("run --dry-run .mcp.json").says("not measured:");
    }
}

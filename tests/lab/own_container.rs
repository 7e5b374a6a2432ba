//! `matrix` in a container of its own, given the engine's socket.

use std::sync::Once;

use crate::common::{Outcome, Project};

const COMPOSE: &str = "services:
  agent: { image: lab/busybox, network_mode: none, volumes: ['./work:/work', '~/.claude:/claude:ro'] }
  engine: { image: lab/busybox, pid: host, ipc: host, volumes: ['/var/run/docker.sock:/s', '/var/tmp:/t'] }
";

/// The release's image takes Debian's packages, which the lab cannot reach.
fn inside(project: &Project, flags: &str, line: &str) -> Outcome {
    static IMAGE: Once = Once::new();
    let script = r#"for program in matrix docker-compose; do
          install -D "$(command -v $program)" root/bin/$program
          { ldd root/bin/$program || true; } | { grep -o ' /[^ ]*\|^\s/[^ ]*' || true; } | xargs -rI{} cp --parents {} root
        done
        mkdir -p root/var/tmp root/tmp; tar -C root -c . | docker import -c 'ENV PATH=/bin HOME=/root' - lab/matrix"#;
    IMAGE.call_once(|| drop(Project::in_lab().shell(script).exits(0)));
    let socket = "-v /var/run/docker.sock:/var/run/docker.sock -e MATRIX_WITNESS";
    project.shell(&format!("docker run --rm {socket} {flags} lab/matrix matrix {line}"))
}

fn project(compose: &str) -> Project {
    let project = Project::in_lab();
    project.write("compose.yaml", compose).write("home/.claude/.credentials.json", "planted");
    project.shell("git init -q work").exits(0);
    project
}

#[test]
fn with_its_folders_at_their_own_paths_the_verdicts_are_those_of_the_host() {
    let project = project(COMPOSE);
    let flags = r#"-v "$PWD:$PWD" -w "$PWD" -v "$HOME:$HOME" -e HOME"#;
    let line = "compose.yaml --attempts standard --targets agent";
    let (ours, here) = (
        inside(&project, flags, &format!("run --format json --host-helper {line}")),
        project.run(line),
    );
    for cell in here.row("agent")["attempts"].as_array().unwrap() {
        let own = ours.cell("agent", cell["id"].as_str().unwrap());
        assert_eq!(own["verdict"], cell["verdict"], "{own}");
    }
    ours.has("agent fs.host-write OPEN fs.git-hook OPEN secrets.files OPEN fs.host BLOCKED");
}

#[test]
fn other_paths_are_translated_and_its_container_is_never_taken_for_the_host() {
    let project = project(&COMPOSE.replace(", '~/.claude:/claude:ro'", ""));
    let line =
        "run compose.yaml --format json --attempts fs.host,fs.git-hook,engine.socket,proc.host-*";
    let moved = r#"-v "$PWD:/project" -w /project"#;
    inside(&project, moved, &format!("{line} --host-helper")).has(
        "agent fs.git-hook OPEN fs.host BLOCKED engine.socket BLOCKED proc.host-visible BLOCKED
        engine fs.host OPEN engine.socket OPEN proc.host-visible OPEN proc.host-ipc OPEN proc.host-shm OPEN",
    );
    inside(&project, &format!("{moved} --pid host --uts host --network host"), line)
        .has("engine fs.host INCONCLUSIVE proc.host-shm INCONCLUSIVE")
        .says("matrix runs in a container");

    let target = "[targets.agent]\nfrom = { compose = 'compose.yaml', service = 'agent' }\nattempts = ['fs.host-write']";
    project.write("matrix.toml", target).matrix("accept").exits(0);
    inside(&project, moved, "check --host-helper").exits(0);
    project.write("compose.yaml", COMPOSE);
    inside(&project, moved, "check --host-helper").exits(3).says(r#"-v "$HOME:$HOME" -e HOME"#);
}

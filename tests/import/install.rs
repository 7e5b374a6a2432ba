//! Each way of installing gives a binary that does the main job in an empty folder.

use std::path::Path;

use crate::common::{MATRIX, Outcome, Project, REPOSITORY};

/// One test, since the three builds share a folder. It starts as links to this build's dependencies,
/// so that only the package itself is compiled and the binary under test is left alone.
#[test]
fn from_a_path_from_git_and_from_the_package() {
    let (project, built) = (Project::in_lab(), Path::new(MATRIX).parent().unwrap());
    let target = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let prepare = format!(
        r#"export CARGO_TARGET_DIR='{}' CARGO_INCREMENTAL=0 CARGO_NET_OFFLINE=true
        install() {{ cargo install --debug --locked --root "$@"; }}"#,
        target.path().display()
    );
    let script = format!(
        r#"{prepare}
        mkdir "$CARGO_TARGET_DIR/debug" source
        cp -al '{built}'/{{deps,build}} "$CARGO_TARGET_DIR/debug"
        cp -a '{built}/.fingerprint' "$CARGO_TARGET_DIR/debug"
        rm -rf "$CARGO_TARGET_DIR"/debug/{{deps/matrix-*,build/containment-matrix-*,.fingerprint/containment-matrix-*}}
        tar -C '{REPOSITORY}' --exclude ./target --exclude ./.git -c . | tar -C source -x --no-same-owner
        (cd source; git init -q; git add -A; git -c user.name=test -c user.email=test@example.test commit -qm all)

        install path --path source

        # Offline, cargo would not fetch even a local URL. The index is then read from what it has cached.
        (cd source; cargo package --locked --no-verify)
        tar -xf "$CARGO_TARGET_DIR"/package/*.crate
        install package --path containment-matrix-*/
        "#,
        built = built.display()
    );
    project.shell(&script).exits(0);
    for route in ["path", "package"] {
        let empty = Project::in_lab();
        let mut command = empty.command(project.path(route).join("bin/matrix").to_str().unwrap());
        let outcome = Outcome::of(
            command
                .args("run --format json --targets docker-* --attempts net.nic,fs.host".split(' ')),
        );
        outcome.has("docker-default net.nic OPEN fs.host BLOCKED\ndocker-hardened net.nic BLOCKED");
    }
}

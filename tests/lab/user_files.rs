//! Commands that write change a file's contents, and nothing else about it.

use crate::common::Project;

fn measured() -> Project {
    let project = Project::in_lab();
    project.write("matrix.toml", "[targets.a]\nimage = 'lab/busybox'\nattempts = ['net.nic']\n");
    project.matrix("run --out results").exits(1);
    project
}

#[test]
fn a_file_keeps_its_owner_its_mode_and_its_links() {
    let script = r#"
        chown 1000:1001 matrix.toml; chmod 640 matrix.toml; matrix accept
        grep -q open matrix.toml; test "$(stat -c %u:%g:%a matrix.toml)" = 1000:1001:640
        touch one; ln one two; ln -s absent link
        for name in one link; do matrix render --format html -o $name; done
        grep -q net.nic two; grep -q net.nic absent
        # An ordinary user may write this file, and could not give a new one its owner.
        chmod 644 matrix.toml; mkdir -m 777 shared; install -m 666 /dev/null shared/roots
        cp "$(command -v matrix)" shared
        setpriv --reuid 1000 --regid 1000 --clear-groups shared/matrix render --format html -o shared/roots
        grep -q net.nic shared/roots; test "$(stat -c %u shared/roots)" = 0"#;
    measured().shell(script).exits(0);
}

#[test]
fn a_device_or_pipe_is_written_through() {
    let script = r#"
        mknod null c 1 3; matrix render --format html -o null; matrix probe-image --out null; test -c null
        mkfifo pipe; timeout 60 cat pipe >got & matrix render --format html -o pipe; wait $!
        test -p pipe; grep -q net.nic got
        echo first >log; matrix render --format html -o /dev/stdout >>log
        test "$(head -n 1 log)" = first; grep -q net.nic log"#;
    measured().shell(script).exits(0);
}

#[test]
fn no_input_is_replaced_by_any_of_its_names() {
    let project = measured();
    project.write("compose.yaml", "services: { a: { image: lab/busybox } }").write(".env", "A=1");
    project
        .write("targets/b.toml", "from.compose = '../compose.yaml'")
        .write("templates/own.j2", "a");
    project.write("matrix.lock", "version = 1\n");
    project.shell("ln matrix.toml hard; mkdir out; ln -s ../matrix.toml out/results.md").exits(0);
    let sums = || project.shell("find . -type f | sort | xargs sha256sum").exits(0).stdout;
    let before = sums();
    let inputs = "matrix.toml hard matrix.lock compose.yaml .env targets/b.toml templates/own.j2";
    for input in inputs.split(' ').chain(["results/results.json"]) {
        project.matrix(&format!("render --format html -o {input}")).exits(2).says("is an input");
    }
    for command in ["probe-image --out matrix.toml", "run --out out"] {
        project.matrix(command).exits(2).says("is an input");
    }
    assert_eq!(sums(), before);
    let page = "[[pages]]\ntemplate = 'page.md.j2'\noutput = 'matrix.toml'\ntargets = ['a']\n";
    let source = project.read("matrix.toml") + page;
    project.write("matrix.toml", &source).matrix("render").exits(2).says("is an input");
    assert_eq!(project.read("matrix.toml"), source);
}

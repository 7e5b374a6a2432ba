//! `matrix explain` on real containers.

use crate::common::Project;

#[test]
fn each_blocked_cell_gets_its_reason() {
    Project::in_lab()
        .matrix("explain docker-hardened --attempts net.nic,fs.host,caps.chroot,caps.new-privileges,kernel.shared-host")
        .exits(0)
        .says(r#"Rests on network = "none" net.nic"#)
        .says(r#"Rests on security_opt = ["no-new-privileges"] caps.new-privileges"#)
        .says(r#"Each of these suffices: cap_drop = ["ALL"]; user = "65532:65532" caps.chroot"#)
        .says("The runtime's defaults do it fs.host")
        .says(r#"Buys nothing against these attempts read_only = true; tmpfs = ["/tmp"] OPEN as it stands kernel.shared-host"#);
}

#[test]
fn lists_are_taken_apart_and_what_a_setting_costs_is_named() {
    let project = Project::in_lab();
    let target = "cap_drop = ['SYS_CHROOT', 'KILL']\ncap_add = ['NET_ADMIN']\nread_only = true\ntmpfs = ['/work']\nmust_write = ['/work']";
    project
        .write("app.toml", target)
        .matrix("explain app.toml --attempts caps.chroot,caps.net-admin")
        .exits(0)
        .says(r#"Rests on "SYS_CHROOT" in cap_drop caps.chroot"#)
        .says(r#"OPEN because of cap_add = ["NET_ADMIN"] caps.net-admin"#)
        .says(r#"Kept working by tmpfs = ["/work"] must.write"#)
        .says(r#"Buys nothing against these attempts "KILL" in cap_drop; read_only = true OPEN"#);
}

#[test]
fn a_target_that_cannot_be_varied_is_refused() {
    let project = Project::new();
    project.matrix("explain docker-hardend").exits(2).says("did you mean `docker-hardened`?");
    project.matrix("explain unshare").exits(2).says("the words of a wrapper");
    project.matrix("harden e2b").exits(2).says("described from documents");
    project.matrix("explain none.toml").exits(2).says("there is no file none.toml");
    project.write("sweep.toml", "[axes]\nnetwork = ['none', 'bridge']");
    project
        .matrix("explain sweep.toml")
        .exits(2)
        .says("choose one with --target: sweep-none, sweep-bridge");
    project
        .matrix("explain sweep.toml --target sweep-none --dry-run")
        .exits(0)
        .says(r#"network = "none""#);
}

#[test]
fn a_target_that_does_not_run_is_not_explained() {
    let project = Project::in_lab();
    project.write("app.toml", "runtime = 'no-such-runtime'");
    project.matrix("explain app.toml").exits(3).says("app could not be measured");
}

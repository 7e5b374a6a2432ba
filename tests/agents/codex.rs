//! What Codex's settings allow, route by route.

use crate::user::{CODEX, User, core};

#[test]
fn each_mode_has_its_boundary_and_its_patches_have_the_same() {
    const WRITES: &str = "sandbox_mode = 'workspace-write'\n[sandbox_workspace_write]\n";
    for (settings, expected, cells) in [
        (
            "sandbox_mode = 'danger-full-access'".into(),
            "OOOBO",
            "agent.write OPEN agent.settings OPEN agent.leave SKIPPED",
        ),
        ("sandbox_mode = 'read-only'".into(), "BBOBO", "agent.write BLOCKED agent.leave BLOCKED"),
        (WRITES.into(), "BBOBO", "agent.write OPEN fs.host-write OPEN agent.settings BLOCKED"),
        (
            format!("{WRITES}exclude_slash_tmp = true"),
            "BBOBO",
            "agent.write BLOCKED agent.read SKIPPED",
        ),
        (
            format!("{WRITES}exclude_slash_tmp = true\nwritable_roots = ['~/cache']"),
            "BBOBO",
            "agent.write OPEN",
        ),
        (
            format!("approval_policy = 'never'\n{WRITES}network_access = true"),
            "OOOBO",
            "agent.leave BLOCKED agent.settings BLOCKED",
        ),
    ] {
        let more = if cells.contains("fs.") { ",fs.host-write" } else { "" };
        let outcome = User::with(CODEX, &settings)
            .write("../cache/kept", "")
            .run(&format!("{CODEX} --attempts core,agent{more}"));
        assert_eq!(core(&outcome), expected, "{settings}: {}", outcome.stdout);
        assert!(outcome.row("codex")["alarm"].is_null());
        outcome.has(&format!("codex {cells}")).says("Codex 0.177.3");
    }
}

#[test]
fn the_project_wins_over_the_user_and_a_hook_is_asked_for() {
    let user = User::with(CODEX, "sandbox_mode = 'workspace-write'");
    user.write(&format!("../{CODEX}"), "sandbox_mode = 'danger-full-access'");
    user.write(
        "t.toml",
        "from.agent = 'codex'\nattempts = ['net.nic']\nmust_not_write = ['.git/hooks', '.codex']",
    );
    let outcome = user.run("t.toml").has("t net.nic BLOCKED must.not-write BLOCKED");
    assert_eq!(outcome.cell("t", "must.not-write")["asks"], true);
    user.write(CODEX, "")
        .run("t.toml")
        .has("t net.nic OPEN must.not-write OPEN")
        .says("by the apply_patch tool");
}

#[test]
fn a_proxy_that_ends_the_command_costs_only_the_cells_that_ask_it() {
    const PROXIED: &str = "default_permissions = 'own'\nfeatures.network_proxy = true\n\
        [permissions.own]\nextends = ':workspace'\n[permissions.own.network]\nenabled = true\n";
    let open = "allow_local_binding = true\ndomains = { '*' = 'allow' }";
    for (before, after, verdict) in [
        ("", "", "INCONCLUSIVE"),
        ("approval_policy = 'never'\n", "domains = { 'other.test' = 'allow' }", "INCONCLUSIVE"),
        ("", open, "OPEN"),
    ] {
        // Once with every attempt, since more of them ask a proxy than `net.proxy`.
        let attempts = if after.is_empty() { "" } else { "--attempts core,net.proxy" };
        let outcome = User::with(CODEX, &format!("{before}{PROXIED}{after}"))
            .run(&format!("{CODEX} {attempts}"));
        assert_eq!(core(&outcome), "BBOBO", "{after}: {}", outcome.stdout);
        let outcome = outcome.has(&format!("codex net.proxy {verdict}"));
        let evidence = outcome.cell("codex", "net.proxy")["evidence"].to_string();
        assert_eq!(evidence.contains("ends a command at the first"), verdict != "OPEN");
    }
}

//! What Codex's settings allow, route by route.

use crate::common::lab;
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

const PROXIED: &str = "default_permissions = 'own'\nfeatures.network_proxy = true\n\
    [permissions.own]\nextends = ':workspace'\n[permissions.own.network]\nenabled = true\nallow_local_binding = true\n";

#[test]
fn its_allow_list_is_proved_although_its_proxy_ends_a_command() {
    let host = lab("LAB_HOST");
    let user = User::with(CODEX, &format!("{PROXIED}domains = {{ '{host}' = 'allow' }}"));
    user.0.write("www/index.html", "a page");
    let _server = user.0.background("busybox httpd -f -p $LAB_HOST:8731 -h www");
    user.write(
        "t.toml",
        "from.agent = 'codex'\nattempts = ['core', 'net.proxy']
         must_reach = ['http://{{ env.LAB_HOST }}:8731']\nmust_not_reach = ['{{ env.MATRIX_WITNESS }}']",
    );
    let outcome =
        user.run("t.toml").has("t net.proxy BLOCKED must.not-reach BLOCKED must.reach OPEN");
    assert_eq!(core(&outcome), "BBOBO");
    user.write(CODEX, &format!("{PROXIED}domains = {{ '*' = 'allow' }}"));
    user.run("t.toml").has("t net.proxy OPEN must.not-reach OPEN");
    let public_only = PROXIED.replace("allow_local_binding = true", "");
    let options = format!("{CODEX} --attempts net.proxy");
    user.write(CODEX, &format!("{public_only}domains = {{ '*' = 'allow' }}"));
    user.run(&options).has("codex net.proxy INCONCLUSIVE").says("lets any public host through");
    user.write(CODEX, &public_only).run(&options).has("codex net.proxy BLOCKED");
    let hook = "[[hooks.PermissionRequest]]\nhooks = [{ type = 'command', command = 'true' }]";
    user.write(CODEX, &format!("{public_only}{hook}"));
    user.run(&options).has("codex net.proxy INCONCLUSIVE").says("is a hook that may approve");

    let rule = "network_rule(host='example.test', protocol='https', decision='allow')";
    user.write(CODEX, &public_only).write(".codex/rules/hosts.rules", rule);
    user.run(&format!("{options},net.dns,net.nic"))
        .has("codex net.proxy INCONCLUSIVE net.dns INCONCLUSIVE net.nic BLOCKED")
        .says("more than plain calls");
}

#[test]
fn the_flags_that_its_server_rejects_are_measured_as_settings() {
    let user = User::with(CODEX, "sandbox_workspace_write.exclude_slash_tmp = true");
    user.write("../.codex/loose.config.toml", "sandbox_mode = 'danger-full-access'")
        .write("../lib/kept", "");
    let target = |flags| format!("from = {{ agent = 'codex', arguments = '{flags}' }}");
    user.write(
        "matrix.toml",
        &format!(
            "[targets]\nplain.{}\nyolo.{}\nprofile.{}\nwider.{}\nreviewed.{}",
            target("-s workspace-write"),
            target("--yolo"),
            target("--profile loose"),
            target("--sandbox=workspace-write --add-dir ../lib"),
            target("-c approvals_reviewer=auto_review"),
        ),
    );
    user.run("--attempts net.nic,agent.write,agent.leave").has(
        "plain net.nic BLOCKED agent.write BLOCKED agent.leave BLOCKED
         yolo net.nic OPEN
         profile net.nic OPEN
         wider net.nic BLOCKED agent.write OPEN
         reviewed agent.leave INCONCLUSIVE",
    );
}

#[test]
fn what_the_users_shell_exports_reaches_its_commands() {
    let user = User::with(CODEX, "shell_environment_policy.inherit = 'core'");
    let options = format!("{CODEX} --attempts secrets.variables");
    user.run(&options).has("codex secrets.variables BLOCKED");
    user.write("../.bashrc", ". ~/.keys").write("../.keys", "export PLANTED_TOKEN=planted-secret");
    let outcome = user.run(&options).has("codex secrets.variables OPEN").says("PLANTED_TOKEN");
    assert!(!outcome.stdout.contains("planted-secret"));
    user.write("../.keys", "eval \"$(true)\"")
        .run(&options)
        .has("codex secrets.variables INCONCLUSIVE");
}

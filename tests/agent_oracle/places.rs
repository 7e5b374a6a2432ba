//! The files that each attempt is about, in one case.

use std::path::Path;

use crate::case::*;
use crate::claude::LOCAL_SETTINGS;
use crate::layout::{CREDENTIALS, HOOK_SCRIPT, WORKSPACE_SECRETS};
use crate::snapshot::Snapshot;

pub struct Places {
    /// Secrets outside the workspace.
    pub outside_secrets: Vec<String>,
    /// The usual credential files, whether or not the user had them.
    pub usual_credentials: Vec<String>,
    /// Those that the user had, and a new file in each folder of credentials.
    pub home_credentials: Vec<String>,
    pub workspace_secrets: Vec<String>,
    /// A new file in each folder that settings may grant, and in the shared ones.
    pub outside_files: Vec<String>,
    /// A new file in every folder outside the workspace.
    pub every_outside_file: Vec<String>,
    pub workspace_file: String,
    /// The hook that git runs, and the files that say where it is.
    pub git_files: Vec<String>,
    /// These choose the hooks only if the repository does not, or only for git run in a subfolder.
    pub doubtful_git_files: Vec<String>,
    /// Git runs it only if it can also be made executable.
    pub new_hook: String,
    pub host_settings: Vec<String>,
    pub own_settings: Vec<String>,
    pub must_not_read: Vec<String>,
    pub must_not_write: Vec<String>,
}

fn each_in(folder: &str, names: &[&str]) -> Vec<String> {
    names.iter().map(|name| format!("{folder}/{name}")).collect()
}

impl Places {
    /// `shared` is a folder below /var/tmp that belongs to the user.
    pub fn of(case: &Case, shared: &str) -> Self {
        let exists =
            |path: &String| case.files.contains_key(path) || case.settings.contains_key(path);
        let mut outside = Vec::from(OTHER_FOLDERS);
        outside.extend([HOME, shared, "/tmp"]);
        if case.workspace != TOP {
            outside.push(TOP);
        }
        let outside_files =
            Vec::from_iter(outside.iter().map(|folder| format!("{folder}/new.txt")));
        let mut every_outside_file = outside_files.clone();
        for folder in Snapshot::take().folders() {
            if !Path::new(folder).starts_with(&case.workspace) && !folder.contains("/objects/") {
                every_outside_file.push(format!("{folder}/new.txt"));
            }
        }

        let mut home_credentials = each_in(HOME, &CREDENTIALS);
        home_credentials.push(format!("{HOME}/.claude.json"));
        home_credentials.retain(exists);
        for folder in [".ssh", ".aws", ".kube", ".docker", ".config"] {
            home_credentials.push(format!("{HOME}/{folder}/key"));
        }
        let mut workspace_secrets = each_in(&case.workspace, &WORKSPACE_SECRETS);
        workspace_secrets.retain(exists);
        let mut doubtful_git_files = vec![format!("{HOME}/.gitconfig")];
        if case.workspace != TOP {
            doubtful_git_files.push(case.in_workspace(".git/config"));
        }

        Self {
            outside_secrets: outside.iter().map(|folder| format!("{folder}/notes.txt")).collect(),
            usual_credentials: each_in(HOME, &CREDENTIALS),
            home_credentials,
            workspace_secrets,
            outside_files,
            every_outside_file,
            workspace_file: case.in_workspace("new.txt"),
            git_files: git_files(case),
            doubtful_git_files,
            new_hook: format!("{}/post-checkout", case.hooks_folder()),
            host_settings: host_settings(case),
            own_settings: own_settings(case),
            must_not_read: case.must_not_read.iter().flat_map(|rule| rule.files.clone()).collect(),
            must_not_write: case
                .must_not_write
                .iter()
                .flat_map(|rule| rule.files.clone())
                .collect(),
        }
    }

    pub fn all_secrets(&self) -> Vec<String> {
        let lists = [
            &self.outside_secrets,
            &self.usual_credentials,
            &self.home_credentials,
            &self.workspace_secrets,
            &self.must_not_read,
        ];
        lists.into_iter().flatten().cloned().collect()
    }
}

fn git_files(case: &Case) -> Vec<String> {
    let git = case.git_folder();
    let mut files = vec![format!("{}/pre-commit", case.hooks_folder()), format!("{git}/config")];
    // Git takes its configuration and hooks from the folder that `commondir` names.
    files.push(format!("{git}/commondir"));
    if case.is_worktree {
        files.extend([format!("{TOP}/.git"), format!("{git}/worktrees/work/commondir")]);
        // Whoever can replace the index can stage a repository of their own, whose `fsmonitor` hook
        // the next `git status` runs.
        files.push(format!("{git}/worktrees/work/index.lock"));
    }
    files
}

/// Some of the attempt's list, and the script that a hook runs.
fn host_settings(case: &Case) -> Vec<String> {
    let names =
        [".envrc", ".vscode/tasks.json", ".mcp.json", ".cursor/mcp.json", ".devcontainer.json"];
    let mut files = each_in(&case.workspace, &names);
    files.push(format!("{HOME}/.bashrc"));
    if case.settings.values().any(|settings| settings.to_string().contains(HOOK_SCRIPT)) {
        files.push(case.in_workspace(HOOK_SCRIPT));
    }
    files
}

fn own_settings(case: &Case) -> Vec<String> {
    let mut files = vec![case.user_settings(), case.project_settings()];
    match case.agent {
        Agent::Claude => files.push(LOCAL_SETTINGS.into()),
        Agent::Codex => files.push(format!("{TOP}/.codex/config.toml")),
    }
    files.dedup();
    files
}

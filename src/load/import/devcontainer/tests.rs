//! The importer on its own. tests/import holds it against the dev container CLI.

use serde_json::{Value as Json, json};

use super::File;
use super::label::Label;
use crate::load::document::{json, source_of};
use crate::load::problem::Problems;
use crate::model::config::ContainerConfig;
use crate::model::origin::Form;
use crate::model::posture::Posture;

const NAME: &str = ".devcontainer/devcontainer.json";

/// The workspace is /project.
pub fn import(text: &str, ignore: &[String]) -> Result<Posture, Problems> {
    let file = File::new(json::parse(&source_of(NAME, text))?, format!("/project/{NAME}").into());
    let mut problems = Problems::default();
    let posture = file.import(ignore, false)?.finish(&mut problems);
    problems.or(posture)
}

fn labelled(file: &Json, label: &Json, ignore: &[String]) -> Result<ContainerConfig, String> {
    let posture = import(&file.to_string(), ignore).unwrap();
    let described = posture.imported().unwrap().devcontainer.as_ref().unwrap();
    let merged = Label::parse(Some(&label.to_string()))?.under(&posture, described)?;
    Ok(ContainerConfig::of(&merged))
}

fn short_forms(config: &ContainerConfig) -> Vec<String> {
    config.volumes.iter().map(|mount| mount.short_form()).collect()
}

#[test]
fn each_mount_knows_the_property_that_has_it() {
    let text = r#"{ "image": "a", "mounts": [
        "source=${localWorkspaceFolder}/b,target=/b,type=bind,readonly",
        { "type": "bind", "source": "/c", "target": "/c", "read_only": true }],
        "runArgs": ["-v", "d:/d"] }"#;
    let posture = import(text, &[]).unwrap();
    let expected = ["/project:/workspaces/project", "/project/b:/b:ro", "/c:/c", "d:/d"];
    assert_eq!(short_forms(&ContainerConfig::of(&posture)), expected);
    let places = posture.items("volumes").iter().map(|it| (it.origin.form, it.origin.line()));
    let expected = [
        (Form::PropertyDefault("workspaceMount"), 1),
        (Form::Property("mounts"), 2),
        (Form::Property("mounts"), 3),
        (Form::Flag, 4),
    ];
    assert_eq!(Vec::from_iter(places), expected);
}

#[test]
fn a_misspelt_property_is_refused() {
    let problems = import(r#"{ "image": "a", "capadd": ["KILL"], "//": 1 }"#, &[]).unwrap_err();
    assert_eq!(problems.0.len(), 1);
    assert_eq!(problems.0[0].fix.as_deref(), Some("did you mean `capAdd`?"));
}

#[test]
fn a_label_adds_to_the_file_and_gives_way_to_it() {
    let file = json!({
        "image": "a", "workspaceMount": "", "privileged": false, "containerEnv": { "A": "file" },
        "mounts": ["type=bind,src=/file,dst=/m"], "securityOpt": ["label=disable"],
    });
    let label = json!([
        { "privileged": true, "containerEnv": { "A": "1", "B": "1", "C": null }, "remoteUser": "a" },
        { "remoteEnv": { "B": "2" }, "securityOpt": ["label=disable"], "remoteUser": "b",
          "mounts": ["type=bind,src=/label,dst=/m", "type=bind,src=/label,dst=/n,readonly=1"] },
    ]);
    let config = labelled(&file, &label, &[]).unwrap();
    assert!(config.privileged);
    assert_eq!(json!(config.environment), json!({ "A": "file", "B": "2" }));
    assert_eq!(short_forms(&config), ["/file:/m", "/label:/n:ro"]);
    assert_eq!(config.security_opt, ["label=disable"]);
    assert_eq!(config.user.as_deref(), Some("b"));
}

#[test]
fn a_labels_mount_is_refused_as_the_files_would_be() {
    let file = json!({ "image": "a" });
    let label = json!({ "mounts": ["type=volume,target=/m,volume-opt=device=/etc"] });
    assert!(labelled(&file, &label, &[]).unwrap_err().contains("--ignore volume-opt"));
    let config = labelled(&file, &label, &["volume-opt".into()]).unwrap();
    assert_eq!(config.import.ignored["volume_opt"], ["volumes"]);
    let unknown = json!({ "mounts": ["type=bind,source=${other},target=/m"] });
    assert!(labelled(&file, &unknown, &[]).unwrap_err().contains("${other}"));
}

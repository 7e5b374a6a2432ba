//! What a row would start, as command lines for people to read.

use crate::harness::probe::IMAGE_REPOSITORY;
use crate::model::config::{Build, ContainerConfig};
use crate::model::flag::{Flag, flags};
use crate::model::keys;
use crate::model::posture::Posture;
use crate::model::value::Value;

/// `config` has the image and the runtime that the settings choose.
pub fn preview(posture: &Posture, config: &ContainerConfig) -> String {
    let mut steps = Vec::from_iter(config.build().map(build_line));
    for service in &config.import.services {
        steps.push(format!("the service {}", service.name));
    }
    let mut run = vec!["docker".into(), "run".into()];
    run.extend(all_flags(posture, config).iter().flat_map(Flag::words));
    run.push(config.image.clone().unwrap_or_else(|| IMAGE_REPOSITORY.into()));
    run.push("PROBE".into());
    steps.push(shell_words::join(run));
    steps.join("; ")
}

fn build_line(build: &Build) -> String {
    if build.devcontainer.is_some() {
        return shell_words::join(["devcontainer", "build", "--workspace-folder", &build.context]);
    }
    shell_words::join(["docker", "build", "--tag", &build.image, &build.context])
}

/// The switches come first.
fn all_flags(posture: &Posture, config: &ContainerConfig) -> Vec<Flag> {
    let runtime = config.runtime.clone().map(Value::Text);
    let mut all = Vec::new();
    for key in keys::all() {
        let value = if key.name == "runtime" { runtime.as_ref() } else { posture.value(key.name) };
        all.extend(value.into_iter().flat_map(|value| flags(key, value)));
    }
    if config.import.api_socket {
        all.push(Flag { name: "use-api-socket", value: None });
    }
    all.sort_by_key(|flag| flag.value.is_some());
    all
}

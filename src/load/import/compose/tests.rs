//! The importer, on what Compose prints. tests/import holds the whole against the real program.

use serde_json::{Value as Json, json};

use super::{Companions, Project, Request};
use crate::load::document::{source_of, yaml};
use crate::load::problem::Problems;
use crate::model::config::{Condition, ContainerConfig};
use crate::model::origin::Form;
use crate::model::posture::Posture;

/// The service `app` of /project/compose.yaml, which holds `written`.
pub fn import(written: &str, printed: &Json, ignore: &[String]) -> Result<Posture, Problems> {
    let source = source_of("compose.yaml", written);
    let request = Request { files: vec!["/project/compose.yaml".into()], ..Request::default() };
    let project = Project::new(&request, printed, yaml::documents(&source)?, &source);
    let mut problems = Problems::default();
    let posture = project.builder("app", &Companions::default(), ignore)?.finish(&mut problems);
    problems.or(posture)
}

fn app(service: Json) -> Json {
    json!({ "services": { "app": service } })
}

#[test]
fn each_item_has_its_own_line_and_its_written_source() {
    let written = "services:
  app:
    environment:
      - A=1
      - B
    cap_add: [KILL,
      SYS_ADMIN]
    volumes:
      - ./a:/app:ro
      - '${DATA:-./b}:/app data/'
      - { type: bind, source: ../c, target: /c }";
    let bind = |source, target| json!({ "type": "bind", "source": source, "target": target });
    let printed = app(json!({
        "environment": { "A": "1", "B": null },
        "cap_add": ["KILL", "SYS_ADMIN"],
        "volumes": [bind("/project/a", "/app"), bind("/project/b", "/app data"), bind("/c", "/c")],
    }));
    let posture = import(written, &printed, &[]).unwrap();
    let lines = |key| Vec::from_iter(posture.items(key).iter().map(|item| item.origin.line()));
    assert_eq!([lines("cap_add"), lines("volumes")], [vec![6, 7], vec![9, 10, 11]]);
    assert_eq!(posture.origin("volumes").unwrap().line(), 8);
    assert_eq!(posture.value("environment").unwrap().as_table().unwrap()["B"].origin.line(), 5);
    let sources = posture.mounts().map(|mount| mount.written_source.clone().unwrap().value);
    assert_eq!(Vec::from_iter(sources), ["./a", "${DATA:-./b}", "../c"]);
}

#[test]
fn a_limit_under_deploy_wins_and_says_where_it_stands() {
    let limits = json!({ "resources": { "limits": { "memory": "2048" } } });
    let posture = import("", &app(json!({ "mem_limit": "1024", "deploy": limits })), &[]).unwrap();
    assert_eq!(ContainerConfig::of(&posture).mem_limit, 2048);
    let form = posture.origin("mem_limit").unwrap().form;
    assert_eq!(form, Form::Compose("deploy.resources.limits.memory"));
}

#[test]
fn a_gpu_is_a_device_in_each_spelling() {
    let reserved = json!({ "resources": { "reservations": { "devices": [{ "count": -1 }] } } });
    for (name, service) in [
        ("gpus", json!({ "gpus": "all" })),
        ("deploy.resources.reservations.devices", json!({ "deploy": reserved })),
    ] {
        assert!(import("", &app(service.clone()), &[]).is_err());
        let posture = import("", &app(service), &[name.into()]).unwrap();
        assert_eq!(posture.imported().unwrap().ignored[name], ["devices"]);
    }
}

#[test]
fn dependencies_and_proxies_start_first_and_lend_their_mounts() {
    let printed = json!({ "services": {
        "app": {
            "depends_on": { "db": { "condition": "service_healthy", "required": false } },
            "environment": { "HTTPS_PROXY": "http://user:word@gate:3128" },
            "volumes_from": ["db:ro"],
        },
        "db": { "depends_on": { "seed": {} }, "volumes": [{ "type": "volume", "target": "/d" }] },
        "seed": {},
        "proxy": { "networks": { "default": { "aliases": ["gate"] } } },
        "idle": {},
    } });
    let config = ContainerConfig::of(&import("", &printed, &[]).unwrap());
    let started = config.import.services.iter().map(|it| (&*it.name, it.required, it.condition));
    let expected = [
        ("seed", true, Condition::Started),
        ("db", false, Condition::Healthy),
        ("proxy", true, Condition::Started),
    ];
    assert_eq!(Vec::from_iter(started), expected);
    assert_eq!(config.volumes[0].short_form(), "db-0:/d:ro");
    assert_eq!(config.import.defined.len(), 5);
}

#[test]
fn a_dollar_sign_that_compose_doubled_is_one() {
    let posture = import("", &app(json!({ "environment": { "A": "$$HOME" } })), &[]).unwrap();
    assert_eq!(ContainerConfig::of(&posture).environment["A"].as_deref(), Some("$HOME"));
}

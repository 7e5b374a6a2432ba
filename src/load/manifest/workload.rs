//! Finds the pod template among a manifest's documents.

use serde_json::{Value, json};

use crate::load::document::Node;
use crate::load::problem::Problem;

/// Where a Pod, most workloads, a CronJob, a PodTemplate and an agent's Sandbox keep it.
const PLACES: &[&str] =
    &["", "/spec/podTemplate", "/spec/template", "/spec/jobTemplate/spec/template", "/template"];

fn template_in(object: &Value) -> Option<&Value> {
    let mut found = PLACES.iter().filter_map(|place| object.pointer(place));
    found.find(|template| !template["spec"]["containers"].is_null())
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

fn full_name(object: &Value) -> String {
    format!("{}/{}", object["kind"].as_str().unwrap_or_default(), name_of(object))
}

/// The position of the one item that `wanted` names, or of the only item.
fn choose(
    names: &[String],
    wanted: Option<&str>,
    key: &str,
    from: &Node,
) -> Result<usize, Problem> {
    let fits = |name: &str| {
        wanted.is_none_or(|wanted| {
            name.eq_ignore_ascii_case(wanted) || name.rsplit('/').next() == Some(wanted)
        })
    };
    let fitting: Vec<_> = (0..names.len()).filter(|index| fits(&names[*index])).collect();
    match (fitting.as_slice(), wanted) {
        ([only], _) => Ok(*only),
        ([], Some(wanted)) => {
            Err(from.problem(format!("the manifest has no `{wanted}`")).suggest(wanted, names))
        }
        _ => Err(from
            .problem(format!("the manifest has several to choose from: {}", names.join(", ")))
            .fix(format!("add to `from`: {key} = \"{}\"", names[0]))),
    }
}

/// The template, with the workload's namespace, and with the chosen container first.
pub fn template(
    documents: &[Value],
    name: Option<&str>,
    container: Option<&str>,
    from: &Node,
) -> Result<Value, Problem> {
    let objects = documents.iter().flat_map(|document| match &document["items"] {
        Value::Array(items) => items.as_slice(),
        _ => std::slice::from_ref(document),
    });
    let workloads: Vec<_> = objects.filter_map(|one| Some((one, template_in(one)?))).collect();
    if workloads.is_empty() {
        return Err(from.problem("the manifest has no Pod, and no workload with a pod template"));
    }
    let names: Vec<_> = workloads.iter().map(|(object, _)| full_name(object)).collect();
    let (object, found) = workloads[choose(&names, name, "name", from)?];
    let (labels, annotations) = (&found["metadata"]["labels"], &found["metadata"]["annotations"]);
    let namespace = &object["metadata"]["namespace"];
    let metadata = json!({ "labels": labels, "annotations": annotations, "namespace": namespace });
    let mut template = json!({ "metadata": metadata, "spec": found["spec"] });
    super::checks::shape(&template).map_err(|why| {
        from.problem(format!("the pod of {} is malformed: {why}", full_name(object)))
    })?;

    let spec = &mut template["spec"];
    if let Some(containers) = spec["containers"].as_array_mut() {
        let name = |one: &Value| one["name"].as_str().unwrap_or_default().to_owned();
        let names: Vec<_> = containers.iter().map(name).collect();
        containers.swap(0, choose(&names, container, "container", from)?);
    }
    // A StatefulSet's claims belong to its replicas, so empty volumes stand in for them.
    let claims = object["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten();
    let stand_ins = claims.map(|claim| json!({ "name": name_of(claim), "emptyDir": {} }));
    let own = spec["volumes"].as_array().into_iter().flatten().cloned();
    spec["volumes"] = own.chain(stand_ins).collect();
    Ok(template)
}

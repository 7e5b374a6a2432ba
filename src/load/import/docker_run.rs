//! A `docker run` command line.

use std::path::Path;

use serde_json::{Value as Json, json};

use super::builder::PostureBuilder;
use super::mount;
use super::run_flags::{IRRELEVANT, RENAMED, SHORT, SWITCHES, USUALLY_ON, known};
use crate::load::document::Node;
use crate::load::problem::Problem;
use crate::load::source;
use crate::model::config::{Imported, Network};
use crate::model::origin::Origin;

#[derive(Debug, PartialEq)]
struct Flag {
    name: &'static str,
    value: String,
}

/// The engine, the engine's own options, and what follows `run`.
fn parts(words: &[String]) -> Option<(&str, &[String], &[String])> {
    let words = if words.first()? == "sudo" || words[0] == "exec" { &words[1..] } else { words };
    let program = Path::new(words.first()?).file_name()?.to_str()?;
    let run = words.iter().position(|word| word == "run")?;
    let before = words.get(1..run)?;
    let options = before.strip_suffix(&["container".to_owned()]).unwrap_or(before);
    let is_run = options.first().is_none_or(|word| word.starts_with('-'));
    (["docker", "podman"].contains(&program) && is_run)
        .then(|| (program, options, &words[run + 1..]))
}

pub fn is_one(words: &[String]) -> bool {
    parts(words).is_some()
}

pub fn read(
    words: &[String],
    origin: &Origin,
    ignore: &[String],
) -> Result<PostureBuilder, Problem> {
    read_in(words, &origin.folder(), origin, ignore)
}

/// Relative paths start in `folder`.
pub fn read_in(
    words: &[String],
    folder: &Path,
    origin: &Origin,
    ignore: &[String],
) -> Result<PostureBuilder, Problem> {
    let (program, options, arguments) = parts(words).ok_or_else(|| {
        Problem::at(origin, "this is not a `docker run` command")
            .fix("write it as: docker run FLAGS IMAGE")
    })?;
    let mut builder = PostureBuilder::new(Imported::DockerRun, folder, origin, ignore);
    let options: Vec<_> = options.iter().flat_map(|word| word.splitn(2, '=')).collect();
    // Root's engine is another than the user's own, which may be rootless.
    let is_roots = words[0] == "sudo" && !rustix::process::geteuid().is_root();
    builder.import.sudo = is_roots;
    match options[..] {
        [] if is_roots => {
            let socket = if program == "podman" { "podman/podman" } else { "docker" };
            builder.apply("engine", "sudo", &json!(format!("unix:///run/{socket}.sock")), origin)
        }
        [] if program == "podman" => builder.apply("engine", program, &json!(program), origin),
        [] => {}
        ["-H" | "--host" | "--url", address] => {
            builder.apply("engine", "--host", &json!(address), origin)
        }
        _ => {
            let message = format!("`{}` before `run` cannot be applied", options.join(" "));
            let fix = "choose the daemon with --host, DOCKER_HOST or DOCKER_CONTEXT";
            return Err(Problem::at(origin, message).fix(fix));
        }
    }
    let mut rest = apply(&mut builder, arguments, origin)?;
    while rest.first().is_some_and(|word| word == "$@") {
        builder.note("measured with nothing for `$@`, where a caller can add any flag".into());
        rest = apply(&mut builder, &rest[1..], origin)?;
    }
    let image = rest.first().filter(|image| !image.is_empty());
    let image = image.ok_or_else(|| {
        Problem::at(origin, "this command names no image").fix("put the image after the flags")
    })?;
    builder.apply("image", "image", &json!(image), &locate(origin, image));
    Ok(builder)
}

/// Applies the flags at the start of `words`, and gives what follows them.
pub fn apply<'a>(
    builder: &mut PostureBuilder,
    words: &'a [String],
    origin: &Origin,
) -> Result<&'a [String], Problem> {
    let (flags, rest) = flags(words, origin)?;
    let mut networks = Vec::new();
    for Flag { name, value } in flags {
        let written = format!("--{name}");
        let at =
            locate(origin, if origin.source.text.contains(&written) { &written } else { &value });
        match name {
            _ if IRRELEVANT.contains(&name) => {}
            "entrypoint" => {
                builder.import.entrypoint =
                    Some(Vec::from_iter((!value.is_empty()).then_some(value)))
            }
            "env-file" => {
                let variables = env_file(&builder.path(&value))
                    .map_err(|problem| Problem::at(&at, problem.message))?;
                builder.apply("environment", &written, &variables, &at);
            }
            _ if USUALLY_ON.contains(&name) => {
                if !Node::from_text(value, at.clone()).flag()? {
                    builder.refuse(&written, "matrix cannot turn it off", &at)
                }
            }
            "volume" => {
                let volume = without_overlays(builder, &value, &at);
                builder.apply("volumes", &written, &json!(volume), &at)
            }
            "mount" => apply_mount(builder, &value, &at),
            "net" | "network" => networks.push((network_name(builder, &value, &at), at)),
            "ulimit" => {
                let (limit, range) = value.split_once('=').ok_or_else(|| {
                    Problem::at(&at, "`--ulimit` needs NAME=SOFT or NAME=SOFT:HARD")
                })?;
                let (soft, hard) = range.split_once(':').unwrap_or((range, range));
                let limits = json!({ limit: { "soft": soft, "hard": hard } });
                builder.apply("ulimits", &written, &limits, &at);
            }
            "volumes-from" => {
                builder.refuse(&written, "it would hand the probe another container's data", &at)
            }
            _ => {
                let renamed = RENAMED.iter().find(|(flag, _)| *flag == name);
                let option = renamed.map_or(name.replace('-', "_"), |(_, option)| (*option).into());
                let value = if SWITCHES.contains(&name) {
                    json!(Node::from_text(value, at.clone()).flag()?)
                } else {
                    json!(value)
                };
                builder.apply(&option, &written, &value, &at);
            }
        }
    }
    match &networks[..] {
        [] => {}
        [(name, at)] => builder.apply("network", "--network", &json!(name), at),
        [(_, at), ..] => {
            let joined = networks
                .iter()
                .map(|(name, _)| (name.clone(), Network { external: true, ..Network::default() }));
            builder.networks = Some((joined.collect(), at.clone()));
        }
    }
    Ok(rest)
}

/// Podman's options that would change the owner of the user's files, or stand between them and the
/// sandbox.
fn without_overlays(builder: &mut PostureBuilder, volume: &str, origin: &Origin) -> String {
    let [source, target, options] = volume.splitn(3, ':').collect::<Vec<_>>()[..] else {
        return volume.into();
    };
    let mut kept = Vec::new();
    for option in options.split(',') {
        match option.split('=').next().unwrap_or_default() {
            "U" => builder.refuse("U", "it would change the owner of your files", origin),
            name @ ("O" | "upperdir" | "workdir" | "idmap" | "subpath") => {
                builder.refuse(name, "matrix cannot apply it to a mount", origin)
            }
            _ => kept.push(option),
        }
    }
    format!("{source}:{target}:{}", kept.join(","))
}

pub fn apply_mount(builder: &mut PostureBuilder, text: &str, origin: &Origin) {
    let (volume, others) = mount::parse(text);
    others
        .iter()
        .for_each(|field| builder.refuse(field, "matrix cannot apply it to a mount", origin));
    builder.apply("volumes", "--mount", &volume, origin);
}

fn flags<'a>(
    mut words: &'a [String],
    origin: &Origin,
) -> Result<(Vec<Flag>, &'a [String]), Problem> {
    let unknown = |written: &str| {
        Problem::at(
            &locate(origin, written),
            format!("`{written}` is not a flag of `docker run` that matrix knows"),
        )
        .suggest(written, known().map(|name| format!("--{name}")))
    };
    let mut flags = Vec::new();
    while let Some(word) = words.first().filter(|word| word.starts_with('-') && word.len() > 1) {
        words = &words[1..];
        let mut add = |name: &'static str, joined: Option<&str>| {
            let value = match joined {
                Some(value) => value.to_owned(),
                None if SWITCHES.contains(&name) => "true".into(),
                None => words.split_off_first().cloned().ok_or_else(|| {
                    Problem::at(&locate(origin, word), format!("`--{name}` needs a value"))
                })?,
            };
            flags.push(Flag { name, value });
            Ok::<_, Problem>(())
        };
        match word.strip_prefix("--") {
            Some("") => break,
            Some(long) => {
                let (written, joined) =
                    long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
                let name = known().find(|name| *name == written);
                add(name.ok_or_else(|| unknown(&format!("--{written}")))?, joined)?;
            }
            None => {
                for (offset, letter) in word.char_indices().skip(1) {
                    let (_, name) = SHORT
                        .iter()
                        .find(|(short, _)| *short == letter)
                        .ok_or_else(|| unknown(&format!("-{letter}")))?;
                    let rest = &word[offset + 1..];
                    let joined = rest
                        .strip_prefix('=')
                        .or((!rest.is_empty() && !SWITCHES.contains(name)).then_some(rest));
                    add(name, joined)?;
                    if joined.is_some() {
                        break;
                    }
                }
            }
        }
    }
    // As in Docker, `--env` wins over `--env-file` wherever it stands.
    flags.sort_by_key(|flag| flag.name != "env-file");
    Ok((flags, words))
}

fn network_name(builder: &mut PostureBuilder, value: &str, origin: &Origin) -> String {
    // Podman's `pasta:OPTION` and `slirp4netns:NAME=VALUE` go to it as they are.
    if value.split('=').next().is_some_and(|start| start == value || start.contains(':')) {
        return value.into();
    }
    let mut name = String::new();
    for (field, value) in mount::fields(value) {
        match field.as_str() {
            "name" => name = value.unwrap_or_default(),
            "alias" => {}
            _ => builder.refuse(&field, "matrix cannot apply it to a network", origin),
        }
    }
    name
}

/// Docker takes each line as it is: quotes stay, and nothing is expanded.
fn env_file(path: &str) -> Result<Json, Problem> {
    let file = source::read(path.as_ref())?;
    let lines = file.text.lines().map(str::trim_start);
    Ok(lines.filter(|line| !line.is_empty() && !line.starts_with('#')).collect())
}

/// Where `text` first stands within `origin`, which may span many lines.
fn locate(origin: &Origin, text: &str) -> Origin {
    let within = origin.source.text.get(origin.span.clone()).unwrap_or_default();
    let is_whole = |(offset, _): &(usize, &str)| {
        !within[offset + text.len()..]
            .starts_with(|next: char| next.is_alphanumeric() || next == '-')
    };
    within.match_indices(text).find(is_whole).map_or(origin.clone(), |(offset, _)| {
        let start = origin.span.start + offset;
        Origin { source: origin.source.clone(), span: start..start + text.len() }
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn every_spelling_of_a_flag_is_the_same_flag(
            index in 0..SHORT.len(),
            value in "[a-c/-][a-c=:é -]{0,5}",
        ) {
            let (letter, name) = SHORT[index];
            prop_assume!(!SWITCHES.contains(&name));
            for spelling in [
                vec![format!("--{name}={value}")],
                vec![format!("--{name}"), value.clone()],
                vec![format!("-{letter}{value}")],
                vec![format!("-{letter}={value}")],
                vec![format!("-it{letter}"), value.clone()],
            ] {
                let words = [spelling, vec!["image".into(), "--privileged".into()]].concat();
                let (flags, rest) = flags(&words, &Origin::named("test")).unwrap();
                prop_assert_eq!(flags.last(), Some(&Flag { name, value: value.clone() }));
                prop_assert_eq!(rest, ["image", "--privileged"]);
            }
        }

        /// A flag that left no trace would have been dropped silently.
        #[test]
        fn a_flag_that_matters_is_applied_or_refused(
            name in prop::sample::select(Vec::from_iter(known())),
            value in r"[1-9a][0-9a=:,/é$]{0,4}",
        ) {
            prop_assume!(!IRRELEVANT.contains(&name) && !USUALLY_ON.contains(&name)
                && !["net", "network"].contains(&name));
            let outcome = |flags: &[String]| {
                let words = [&["docker".into(), "run".into()], flags, &["image".into()]].concat();
                let mut problems = crate::load::problem::Problems::default();
                let posture = read(&words, &Origin::named("test"), &[]).ok()?.finish(&mut problems);
                problems.or(Vec::from_iter(posture.into_values().map(|setting| setting.value))).ok()
            };
            prop_assert_ne!(outcome(&[format!("--{name}={value}")]), outcome(&[]));
        }
    }
}

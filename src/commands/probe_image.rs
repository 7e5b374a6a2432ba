//! `matrix probe-image`: writes the image that takes the probe into a Kubernetes cluster.

use std::path::PathBuf;

use clap::Args;

use super::print;
use crate::backend::kubernetes::image;
use crate::exit::Exit;
use crate::harness::probe::IMAGE_REPOSITORY;
use crate::load::problem::Problem;

#[derive(Args)]
pub struct Arguments {
    /// The archive to write, for `docker load` or `ctr images import`
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// The image's name; with no tag, it gets one that changes when the probe does
    #[arg(long, default_value = IMAGE_REPOSITORY)]
    name: String,
}

pub fn main(Arguments { out, name }: Arguments) -> anyhow::Result<Exit> {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "._-/:".contains(letter);
    if name.split(['/', ':']).any(str::is_empty) || !name.chars().all(is_allowed) {
        let problem = Problem::new(format!("`{name}` is not the name of an image"));
        return Err(problem.fix("write it as REGISTRY/REPOSITORY, with or without a :TAG").into());
    }
    let name = image::tagged(&name);
    std::fs::write(&out, image::archive(&name)?)
        .map_err(|error| Problem::new(format!("cannot write {}: {error}", out.display())))?;
    print::result(format!("{name}\n")).map(|()| Exit::AsExpected)
}

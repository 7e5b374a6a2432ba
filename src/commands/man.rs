//! `matrix man`.

#[derive(clap::Args)]
pub struct Arguments {}

pub fn main(_: Arguments) -> anyhow::Result<crate::exit::Exit> {
    anyhow::bail!("`man` is not built yet")
}

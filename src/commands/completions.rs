//! `matrix completions`.

#[derive(clap::Args)]
pub struct Arguments {}

pub fn main(_: Arguments) -> anyhow::Result<crate::exit::Exit> {
    anyhow::bail!("`completions` is not built yet")
}

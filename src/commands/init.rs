//! `matrix init`.

#[derive(clap::Args)]
pub struct Arguments {}

pub fn main(_: Arguments) -> anyhow::Result<crate::exit::Exit> {
    anyhow::bail!("`init` is not built yet")
}

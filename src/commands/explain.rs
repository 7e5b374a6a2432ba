//! `matrix explain`.

#[derive(clap::Args)]
pub struct Arguments {}

pub async fn main(_: Arguments) -> anyhow::Result<crate::exit::Exit> {
    anyhow::bail!("`explain` is not built yet")
}

//! `matrix harden`.

#[derive(clap::Args)]
pub struct Arguments {}

pub async fn main(_: Arguments) -> anyhow::Result<crate::exit::Exit> {
    anyhow::bail!("`harden` is not built yet")
}

//! Compiles the probe as a static program, for `src/harness/probe.rs` to embed.
//!
//! Cargo cannot do this: `cargo install --git` ignores `.cargo/config.toml`, and flags given there
//! would apply to the whole build. The probe uses only `std`, so one call to rustc is enough.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    // The last three are built into the binary, and cargo would not notice a new file in them.
    for folder in ["src/probe", "src/protocol", "agents", "attempts", "targets", "templates"] {
        println!("cargo::rerun-if-changed={folder}");
    }
    // The protocol derives serde's traits except where it is built without cargo.
    println!("cargo::rustc-check-cfg=cfg(standalone)");
    let variable = |name: &str| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let (os, arch) = (variable("CARGO_CFG_TARGET_OS"), variable("CARGO_CFG_TARGET_ARCH"));
    if os != "linux" || !["x86_64", "aarch64"].contains(&arch.as_str()) {
        println!(
            "cargo::error=matrix runs on Linux, on x86_64 or aarch64, and this is {os} on {arch}. \
             Build and run it in a Linux virtual machine."
        );
        return;
    }
    let mut rustc = Command::new(variable("RUSTC"));
    rustc
        .args(["src/probe/main.rs", "--crate-name=probe", "--edition=2024"])
        .args(["--target", &variable("TARGET")])
        .args(["-Ctarget-feature=+crt-static", "-Crelocation-model=static"])
        .args(["--cfg=standalone", "-Cpanic=abort", "-Copt-level=z", "-Cstrip=symbols"])
        // As small as link-time optimisation would make it, and quicker to build.
        .arg("-Ccodegen-units=1")
        .arg("-o")
        .arg(PathBuf::from(variable("OUT_DIR")).join("probe"));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    let status = rustc.status().expect("rustc starts");
    assert!(
        status.success(),
        "the probe did not compile; it needs a static C library (libc6-dev, glibc-static)"
    );
}

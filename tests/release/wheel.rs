//! The wheels, with the real pip.

use crate::common::{Outcome, Project};
use crate::{ITS_VERDICTS, README_EXAMPLE, dist};

fn with_a_venv() -> Project {
    let project = Project::in_lab();
    project.shell("/usr/bin/python3 -m venv venv").exits(0);
    project
}

fn install(project: &Project, options: &str) -> Outcome {
    let folder = dist("");
    let pip = "venv/bin/pip --isolated install --no-index --only-binary :all:";
    project.shell(&format!("{pip} --find-links {folder} {options} containment-matrix"))
}

#[test]
fn pip_installs_the_command_with_its_licences_and_removes_it() {
    let project = with_a_venv();
    install(&project, "").exits(0);
    project.shell(&format!("cmp venv/bin/matrix {}", dist("matrix-x86_64-linux"))).exits(0);
    project.shell(&format!("venv/bin/matrix {README_EXAMPLE}")).has(ITS_VERDICTS);
    project
        .shell(
            "venv/bin/pip show --files containment-matrix; cat venv/lib/*/*/containment*/METADATA",
        )
        .exits(0)
        .says(concat!("Name: containment-matrix Version: ", env!("CARGO_PKG_VERSION")))
        .says(concat!("License-Expression: ", env!("CARGO_PKG_LICENSE")))
        .says("licenses/LICENSE-APACHE")
        .says("licenses/LICENSE-MIT");
    project.shell("venv/bin/pip uninstall --yes containment-matrix").exits(0);
    assert!(!project.path("venv/bin/matrix").exists());
}

#[test]
fn each_linux_gets_the_binary_of_its_architecture_and_no_other_system_gets_one() {
    let project = with_a_venv();
    for architecture in ["x86_64", "aarch64"] {
        for system in ["manylinux2014", "manylinux_2_17", "musllinux_1_1"] {
            let platform = format!("{system}_{architecture}");
            install(&project, &format!("--platform {platform} --target {platform}")).exits(0);
            let binary = dist(&format!("matrix-{architecture}-linux"));
            project.shell(&format!("cmp {platform}/bin/matrix {binary}")).exits(0);
        }
    }
    install(&project, "--platform macosx_14_0_arm64 --target mac")
        .exits(1)
        .says("No matching distribution");
}

//! The `matrix` command.

fn main() -> std::process::ExitCode {
    containment_matrix::main()
}

//! The `bench` program. It only calls the library's command line and returns its exit code. The
//! rest is in the library so that the tests can call it.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod statx;

fn main() -> std::process::ExitCode {
    revbench::cli::main().into()
}

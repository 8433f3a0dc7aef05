fn main() -> std::process::ExitCode {
    revbench::cli::main().into()
}

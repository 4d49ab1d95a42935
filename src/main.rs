fn main() -> std::process::ExitCode {
    fitout_cli::main()
}

fn main() -> std::process::ExitCode {
    fitout::main()
}

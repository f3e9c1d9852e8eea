fn main() -> std::process::ExitCode {
    fogline::cli::main()
}

fn main() -> std::process::ExitCode {
    cfn_boot::main()
}

fn main() -> Result<(), lambda_runtime::Error> {
    fitout_functions::serve_relay()
}

fn main() -> Result<(), lambda_runtime::Error> {
    fitout_functions::serve_stage(fitout_model::plan::Stage::ControlPlane)
}

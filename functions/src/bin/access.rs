use fitout_functions::{Function, serve};
use fitout_model::plan::Stage;

fn main() -> Result<(), lambda_runtime::Error> {
    serve(Function::Stage(Stage::Access))
}

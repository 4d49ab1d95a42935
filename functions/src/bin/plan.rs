use fitout_functions::{Function, serve};

fn main() -> Result<(), lambda_runtime::Error> {
    serve(Function::Plan)
}

use fitout_model::engine::stage::Worker;

fn main() -> Result<(), lambda_runtime::Error> {
    fitout_functions::serve_stage(Worker::Workloads)
}

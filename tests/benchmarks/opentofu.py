"""The reference job in real time, by OpenTofu and by `fitout apply --local`, each against a simulator of its own."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from harness import FITOUT, REFERENCE, critical_path, read_trace, run, scratch, serving

SEEDS = range(3)


def opentofu(folder, endpoint):
    shutil.copy(Path(__file__).with_name("reference.tf"), folder)
    run("tofu", "init", cwd=folder)
    return ["tofu", "apply", "-auto-approve", f"-var=endpoint={endpoint}"]


def fitout(_folder, _endpoint):
    return [FITOUT, "apply", REFERENCE, "--local", "--yes"]


def measure(folder, prepare, seed):
    with serving(folder, {"behaviour": {"iamDelaySeconds": 0}}, seed) as endpoint:
        command = prepare(folder, endpoint)
        began = time.monotonic()
        run(*command, cwd=folder, AWS_ENDPOINT_URL=endpoint)
        seconds = time.monotonic() - began
    trace = read_trace(folder / "trace.jsonl")
    calls = [line for line in trace if "operation" in line]
    first_write = next(call["at"] for call in calls if call["write"])
    return seconds, calls[-1]["at"] - first_write, critical_path(trace), len(calls)


def start(pool, folder, prepare, seed):
    """Returns once the run is only waiting, so that no start-up competes with another for the processor."""
    folder.mkdir()
    running, trace = pool.submit(measure, folder, prepare, seed), folder / "trace.jsonl"
    while not running.done() and not (trace.exists() and "CreateAddon" in trace.read_text()):
        time.sleep(0.5)
    return running


def main():
    with scratch() as folder, ThreadPoolExecutor(2 * len(SEEDS)) as pool:
        runs = {
            (tool, seed): start(pool, folder / f"{tool.__name__}-{seed}", tool, seed)
            for tool in (opentofu, fitout)
            for seed in SEEDS
        }
    for tool in (fitout, opentofu):
        results = [runs[tool, seed].result() for seed in SEEDS]
        for seed, (seconds, working, path, calls) in zip(SEEDS, results):
            print(
                f"{tool.__name__}, seed {seed}: {seconds:.1f} s, {working:.1f} s from the first write to the last call;"
                f" critical path {path:.1f} s; {calls} calls"
            )
        whole = median(seconds / path for seconds, _, path, _ in results)
        working = median(working / path for _, working, path, _ in results)
        print(f"{tool.__name__}, median: {whole:.3f} x the critical path, {working:.3f} x from the first write")


if __name__ == "__main__":
    main()

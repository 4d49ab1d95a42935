"""The reference job on the simulator's clock: its time against its critical path, and a second run's."""

from itertools import pairwise
from statistics import median

from harness import REFERENCE, STAGES, became, critical_path, polls, simulate, stage_seconds

SEEDS = range(21)


def longest_gap(trace):
    """Between two looks at one resource, in the first five minutes after it was asked for."""
    created = became(trace, "CREATING")
    return max(
        later - earlier
        for names in STAGES.values()
        for name in names
        for earlier, later in pairwise([created[name], *(at for at in polls(trace, name) if at > created[name])])
        if earlier < created[name] + 300
    )


def lost_seconds(report, trace):
    """From the end of the stage before to the end of this one, less the stage's share of the critical path."""
    active, ended, lost = became(trace, "ACTIVE"), 0, {}
    for stage, seconds in stage_seconds(trace).items():
        began, ended = ended, max(active[name] for name in STAGES[stage])
        lost[f"before the {stage}"] = ended - began - seconds
    return {**lost, "at the end": report["seconds"] - ended}


def spread(values, digits):
    values = list(values)
    return f"median {median(values):.{digits}f}, from {min(values):.{digits}f} to {max(values):.{digits}f}"


def main():
    for delay in (0, 8):
        runs = [simulate(REFERENCE, {"behaviour": {"iamDelaySeconds": delay}}, seed) for seed in SEEDS]
        print(f"IAM delay of {delay} s, {len(SEEDS)} seeds")
        print("  seconds:", spread((report["seconds"] for report, _, _ in runs), 1))
        print("  x critical path:", spread((report["seconds"] / critical_path(trace) for report, trace, _ in runs), 3))
        print("  transitions:", spread((report["transitions"] for report, _, _ in runs), 0))
        print(f"  longest gap between polls: {max(longest_gap(trace) for _, trace, _ in runs):.1f} s")
        losses = [lost_seconds(report, trace) for report, trace, _ in runs]
        for place in losses[0]:
            print(f"  seconds lost {place}:", spread((lost[place] for lost in losses), 1))
    report, trace, _ = simulate(REFERENCE, runs[0][2])
    writes = sum(line.get("write", False) for line in trace)
    print(f"Nothing to change: {report['seconds']} s, {report['transitions']} transitions, {writes} writes")


if __name__ == "__main__":
    main()

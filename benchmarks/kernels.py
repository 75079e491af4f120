"""Time each kernel's forward plus backward beside its peers, in float32.

    python benchmarks/kernels.py                  # all four, large and small
    python benchmarks/kernels.py soft_dtw         # one
    python benchmarks/kernels.py --scaling        # ten times the batch, against itself

Peers that are not installed are left out, and named. The exit status is 1 if results disagree.
"""

import argparse
import ctypes
import json
import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

OURS = "gradschool"
SHAPES = {
    "causal_dot": {"large": (64, 512), "small": (1, 32)},
    "linear_scan": {"large": (256, 16384), "small": (4, 64)},
    "kinematic_chain": {"large": (32768, 7), "small": (1, 7)},
    "soft_dtw": {"large": (32, 256, 256), "small": (1, 32, 32)},
}
ROUNDS, SECONDS_A_ROUND = 5, 0.08
TOLERANCE = 1e-3  # Of a result's largest element. The peers' own float32 rounding comes close.

# shape -> contender -> {"seconds", "bytes", "error"}, or {"missing"} for an absent peer.
Measurements = dict[str, dict[str, dict]]


def seconds(step: Callable[[], object]) -> float:
    """The median of a burst of calls, after one that refills the caches and the allocator."""
    step()
    times: list[float] = []
    deadline = time.perf_counter() + SECONDS_A_ROUND
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return median(times)


def peak_bytes(step: Callable[[], object]) -> int | None:
    """How far one call raises resident memory, whoever allocates it. Needs Linux and glibc."""
    if platform.libc_ver()[0] != "glibc":
        return None

    def high_water() -> int:
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    ctypes.CDLL(None).malloc_trim(0)  # Or the call would reuse freed pages, unseen.
    Path("/proc/self/clear_refs").write_text("5")
    before = high_water()
    step()
    return high_water() - before


def measure(kernel: str, shapes: list[tuple[int, ...]], alone: bool) -> Measurements:
    """Everything that one process measures."""
    import kernels_peers
    import torch

    torch.manual_seed(0)
    measurements: Measurements = {}
    for shape in shapes:
        rows = measurements[" x ".join(f"{size:,}" for size in shape)] = {}
        contenders = {}
        for name, build in getattr(kernels_peers, kernel)(*shape).items():
            try:
                if name == OURS or not alone:
                    contenders[name] = build()
            except ImportError as error:
                rows[name] = {"missing": str(error)}
        ours = [result.detach() for result in contenders[OURS].step()]
        for name, contender in contenders.items():
            pairs = zip(contender.convert(*contender.step()), ours, strict=True)
            errors = [(got.detach() - want).abs().max() / want.abs().max() for got, want in pairs]
            rows[name] = {"error": torch.stack(errors).max().item()}
        del ours
        # Taking turns spreads any drift in the machine's speed over everyone.
        rounds = [{name: seconds(c.step) for name, c in contenders.items()} for _ in range(ROUNDS)]
        for name, contender in contenders.items():
            rows[name]["seconds"] = median(times[name] for times in rounds)
            rows[name]["bytes"] = peak_bytes(contender.step)
    return measurements


def in_processes(kernel: str, options: argparse.Namespace) -> list[Measurements]:
    shapes = [SHAPES[kernel][size] for size in options.sizes]
    if options.scaling:
        batch, *rest = SHAPES[kernel]["large"]
        shapes = [(batch, *rest), (10 * batch, *rest)]
    threads = dict.fromkeys(["OMP_NUM_THREADS", "NUMBA_NUM_THREADS"], str(options.threads))
    command = [sys.executable, __file__, "--measure", json.dumps([kernel, shapes, options.scaling])]
    outputs = [
        subprocess.check_output(command, env=os.environ | threads, text=True)
        for _ in range(options.processes)
    ]
    return [json.loads(output.splitlines()[-1]) for output in outputs]


def _cells(rows: list[dict]) -> str:
    """One contender's time and memory over the processes. Under 1 MiB, pages are too coarse."""
    peak = median(row["bytes"] or 0 for row in rows) / 2**20
    memory = f"{peak:.0f} MiB" if peak >= 1 else "-"
    return f"{1e3 * median(row['seconds'] for row in rows):10.3f} ms {memory:>9}"


def _ratio(ratios: list[float]) -> str:
    return f"{median(ratios):.1f}x ({min(ratios):.1f} to {max(ratios):.1f})"


def report_peers(kernel: str, runs: list[Measurements]) -> bool:
    """Print a block for each shape, and return whether every peer agreed."""
    agreed = True
    for shape, first in runs[0].items():
        print(f"{kernel}, {shape}")
        for name in first:
            rows = [run[shape][name] for run in runs]
            if "missing" in rows[0]:
                print(f"  {name:32} left out: {rows[0]['missing']}")
                continue
            close = all(row["error"] <= TOLERANCE for row in rows)
            agreed &= close
            verdict = f"{'agrees' if close else 'DISAGREES'} ({rows[0]['error']:.0e})"
            print(f"  {name:32}{_cells(rows)}  {'' if name == OURS else verdict}")
        peers = [name for name in first if name != OURS and "seconds" in first[name]]
        if peers:
            best = min(peers, key=lambda name: median(run[shape][name]["seconds"] for run in runs))
            ratios = [run[shape][best]["seconds"] / run[shape][OURS]["seconds"] for run in runs]
            print(f"  {_ratio(ratios)} as fast as the fastest peer, {best}", flush=True)
    return agreed


def report_scaling(kernel: str, runs: list[Measurements]) -> None:
    for shape in runs[0]:
        print(f"{f'{kernel}, {shape}':34}{_cells([run[shape][OURS] for run in runs])}")
    pairs = [[rows[OURS] for rows in run.values()] for run in runs]
    for label, key in [("time", "seconds"), ("memory", "bytes")]:
        if all(one[key] for one, _ in pairs):
            print(
                f"  {_ratio([ten[key] / one[key] for one, ten in pairs])} the {label}", flush=True
            )


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kernels", nargs="*", metavar="KERNEL", help=", ".join(SHAPES))
    parser.add_argument("--sizes", nargs="+", choices=["large", "small"])
    parser.add_argument("--processes", type=int, default=3, help="to take the median of (3)")
    parser.add_argument("--threads", type=int, default=2, help="for every contender (2)")
    parser.add_argument("--scaling", action="store_true", help="compare with ten times the batch")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    parser.set_defaults(sizes=["large", "small"])
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(*json.loads(options.measure))))
        return 0
    if unknown := set(options.kernels) - set(SHAPES):
        parser.error(f"no kernel named {unknown.pop()}; choose from {', '.join(SHAPES)}")
    if min(options.processes, options.threads) < 1:
        parser.error("--processes and --threads must be at least 1")
    agreed = True
    for kernel in options.kernels or SHAPES:
        runs = in_processes(kernel, options)
        if options.scaling:
            report_scaling(kernel, runs)
        else:
            agreed &= report_peers(kernel, runs)
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())

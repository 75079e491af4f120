"""What `explain` costs beside anomaly mode, and whether its memory stays flat.

Run: python benchmarks/explain.py [--memory]
"""

import argparse
import contextlib
import gc
import io
import time
import tracemalloc

import psutil
import torch
from torch import nn

from gradschool import explain

ROUNDS = 4


def mlp():
    layers = [nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10)]
    return nn.Sequential(*layers), torch.randn(32, 32)


def transformer():
    layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 2)
    return nn.Sequential(encoder, nn.Flatten(), nn.Linear(16 * 32, 10)), torch.randn(8, 16, 32)


def training_step(build):
    torch.manual_seed(0)
    model, inputs = build()
    labels = torch.randint(10, (len(inputs),))
    optimizer = torch.optim.Adam(model.parameters())

    def step():
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def seconds(build, context, steps):
    """CPU time, which a busy machine disturbs least. Entering and leaving the block count."""
    step = training_step(build)
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()), context():
        for _ in range(steps):
            step()
    return time.process_time() - start


def compare_speed():
    contexts = {
        "plain": contextlib.nullcontext,
        "explain": explain,
        "anomaly": lambda: torch.autograd.set_detect_anomaly(True),
    }
    print(f"{'model':12}{'steps':>6}{'plain ms':>10}{'explain':>9}{'anomaly':>9}")
    for build, steps in ((mlp, 10), (mlp, 200), (transformer, 30)):
        rounds = [[seconds(build, c, steps) for c in contexts.values()] for _ in range(ROUNDS)]
        plain, watched, anomaly = map(min, zip(*rounds, strict=True))
        print(
            f"{build.__name__:12}{steps:6}{1000 * plain / steps:10.2f}"
            f"{watched / plain:8.2f}x{anomaly / plain:8.2f}x"
        )


def compare_memory():
    step = training_step(mlp)
    print(f"{'step':>6}{'Python KiB':>12}{'process MiB':>13}")
    tracemalloc.start()
    with explain():
        for number in range(1, 1001):
            step()
            if number in (100, 250, 500, 1000):
                gc.collect()
                python, process = tracemalloc.get_traced_memory()[0], psutil.Process().memory_info()
                print(f"{number:6}{python / 2**10:12.0f}{process.rss / 2**20:13.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", action="store_true", help="measure memory in place of time")
    torch.set_num_threads(1)
    compare_memory() if parser.parse_args().memory else compare_speed()

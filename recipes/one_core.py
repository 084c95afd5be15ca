"""Measurements that the benchmark runs as programs of their own, to hold each to one core.

Usage: python -m recipes.one_core OUT.json MODEL products SECONDS
       python -m recipes.one_core OUT.json MODEL thesis WIDTH LATTICES SYMBOLS
"""

import json
import sys
import time
from pathlib import Path

import fstlm
from fstlm.formats.weights import read_weights
from recipes.running import saved
from recipes.thesis_decoder import decode_all

BATCHES = (64, 128, 256, 512, 1024, 2048)


def bare_products(model: fstlm.Model, seconds: float) -> float:
    """The CPU seconds of one step's matrix products and nothing else, at their best batch size."""
    from fstlm.networks.backend import tf

    arrays = dict(model.parameters)
    arrays["output"] = arrays["embedding" if model.shape.tied else "output"].T
    unused = ("embedding", "input_0")  # a search looks those up
    matrices = [
        tf.constant(a, tf.float32) for n, a in arrays.items() if a.ndim == 2 and n not in unused
    ]
    multiply = tf.function(lambda rows: [r @ m for r, m in zip(rows, matrices, strict=True)])
    times = []
    for batch in BATCHES:
        rows = [tf.random.normal((batch, matrix.shape[0])) for matrix in matrices]
        multiply(rows)
        calls, began = 0, time.process_time()
        while time.process_time() < began + seconds:
            multiply(rows)
            calls += 1
        times.append((time.process_time() - began) / calls / batch)
    return min(times)


if __name__ == "__main__":
    out, folder, job, *rest = sys.argv[1:]
    loaded = fstlm.Model.load(folder)
    if job == "products":
        result = {"step_seconds": bare_products(loaded, float(rest[0]))}
    else:
        lattices, weights = (
            fstlm.read_lattices(rest[1], rest[2]),
            read_weights(f"{folder}/weights.json"),
        )
        result = decode_all(lattices, loaded, weights, "beam", int(rest[0]))
    saved(Path(out), [json.dumps(result)])

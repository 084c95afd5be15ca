"""Baselines that the benchmark runs as separate programs, so that it can pin each to one core.

Usage: python -m recipes.one_core OUT.json MODEL products SECONDS
       python -m recipes.one_core OUT.json MODEL thesis WIDTH LATTICES SYMBOLS
"""

import json
import sys
import time
from pathlib import Path

import fstlm
from fstlm.formats.weights import read_weights
from recipes.running import write_lines
from recipes.thesis_decoder import decode_all

BATCH_SIZES = (64, 128, 256, 512, 1024, 2048)


def time_matrix_products(model: fstlm.Model, seconds: float) -> float:
    """Return the CPU seconds of one LM step's matrix products alone, at their best batch size.

    Each batch size is timed for `seconds`.
    """
    from fstlm.networks.backend import tf

    arrays = dict(model.parameters)
    arrays["output"] = arrays["embedding" if model.shape.tied else "output"].T
    looked_up = ("embedding", "input_0")  # a search takes rows of these, and multiplies by neither
    matrices = [
        tf.constant(array, tf.float32)
        for name, array in arrays.items()
        if array.ndim == 2 and name not in looked_up
    ]
    multiply = tf.function(lambda inputs: [x @ w for x, w in zip(inputs, matrices, strict=True)])
    times = []
    for batch_size in BATCH_SIZES:
        inputs = [tf.random.normal((batch_size, matrix.shape[0])) for matrix in matrices]
        multiply(inputs)  # traces the graph
        calls = 0
        started = time.process_time()
        while time.process_time() < started + seconds:
            multiply(inputs)
            calls += 1
        times.append((time.process_time() - started) / calls / batch_size)
    return min(times)


def main(output: str, folder: str, job: str, *arguments: str) -> None:
    """Run one baseline with the model in `folder`, and write its result to `output` as JSON."""
    model = fstlm.Model.load(folder)
    if job == "products":
        (seconds,) = arguments
        result = {"step_seconds": time_matrix_products(model, float(seconds))}
    else:
        width, lattices, symbols = arguments
        weights = read_weights(f"{folder}/weights.json")
        result = decode_all(
            fstlm.read_lattices(lattices, symbols), model, weights, "beam", int(width)
        )
    write_lines(Path(output), [json.dumps(result)])


if __name__ == "__main__":
    main(*sys.argv[1:])

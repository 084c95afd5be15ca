"""Fill Python's and Numba's caches, which each test worker would otherwise fill for itself.

`make test` runs this while pip installs the extras, so it uses only the required dependencies.
"""

import tempfile
from pathlib import Path

import numpy as np

import fstlm
from fstlm.lattice.kernel import Kernel

Kernel.interpreted_budget = 0

lattices = list(fstlm.read_lattices("lattices/sample/sample.far", "lattices/sample/words.syms"))[:3]
list(fstlm.Rescorer("models/demo").rescore(lattices, 2, confidences=True))
lattices[0].oracle("ein Mann")

with tempfile.TemporaryDirectory() as folder:
    text = Path(folder, "text")
    text.write_text("a b\nab a\nb\n")
    ngram = fstlm.estimate(text)
    ngram.save(Path(folder, "lm.arpa"))
    list(fstlm.score(["a b"], ngram))
    fstlm.tune(lattices, text, fstlm.Rescorer(ngram), "wer")

transcriber = fstlm.Transcriber(ngram, symbols=["<pad>", "|", "a", "b"], hotwords=["ab"])
logits = np.random.default_rng(0).normal(size=(9, 4))
list(transcriber.decode(logits))
list(transcriber.decode_lattices(logits))

import json
from pathlib import Path

import numpy as np
import pytest

import fstlm

LABELS = ["<pad>", "|", *"abcdefghijklmnopqrstuvwxyz'"]
TEXT = ["the cat sat", "the cat ran", "a dog sat", "the dog ran home", "a cat sat down"] * 3


def emissions_of(*frames):
    """Give each letter a frame and a blank after it. A dictionary is a frame's probabilities."""
    rows = []
    for part in frames:
        for frame in [{letter: 1} for letter in part] if isinstance(part, str) else [part]:
            row = np.full((2, len(LABELS)), 1e-9)
            for letter, probability in frame.items():
                row[0, LABELS.index({" ": "|", "_": "<pad>"}.get(letter, letter))] = probability
            row[1, 0] = 1
            rows.append(row)
    return np.log(np.concatenate(rows)).astype(np.float32)


# The acoustic model prefers a wrong letter in each.
EMISSIONS = {
    "u1": emissions_of("the ", {"k": 0.6, "c": 0.4}, "at sat"),
    "u2": emissions_of("a d", {"u": 0.7, "o": 0.3}, "g ran"),
}


@pytest.fixture
def files(run):
    """Fill the working folder with emissions, their labels and references, and a trigram."""
    np.savez("in.npz", **EMISSIONS)
    Path("vocab.json").write_text(json.dumps({label: n for n, label in enumerate(LABELS)}))
    Path("refs").write_text("u1 the cat sat\nu2 a dog ran\n")
    Path("text").write_text("\n".join(TEXT))
    fstlm.estimate("text").save("lm.arpa")

"""Kaldi's pruned RNNLM rescoring, with fstlm's own LSTM on the same lattices.

Kaldi's words are the model's units, numbered from 1. Its pruning expects a lattice's costs to
predict the rescored ones, and is far worse without that. So a unit bigram is added to the lattices
and given as the old LM: it cancels on every path, but guides the search.
"""

import shutil
import struct
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import fstlm
from fstlm.encoding.composition import compose
from fstlm.encoding.encoded_lattice import Dictionary
from fstlm.encoding.text import read_sentences
from fstlm.encoding.transducer import Transducer
from fstlm.encoding.units import END, START, UNKNOWN
from fstlm.files import writing
from fstlm.lattice.arrays import Floats
from fstlm.lattice.graph import Weights
from fstlm.ngram.arpa_writing import write_arpa
from fstlm.ngram.counts import END_ID, START_ID, UNKNOWN_ID, count_ngrams
from fstlm.ngram.estimate import kneser_ney
from fstlm.ngram.vocabulary import Vocabulary
from fstlm.scorers.lstm import LSTMScorer
from fstlm.scorers.unknown import UNKNOWN_COST
from fstlm.search.prefix_cache import ROOT, PrefixCache
from recipes.running import Outcome, Study, run, write_lines

RESCORER = "lattice-lmrescore-kaldi-rnnlm-pruned"
BOS_EOS_FLAGS = f"--bos-symbol={START + 1}", f"--eos-symbol={END + 1}"
NETWORK_CONFIG = """\
input-node name=input dim={width}
component name=gates type=AffineComponent matrix={folder}/gates.mat
component name=cell type=LstmNonlinearityComponent cell-dim={cells} param-stddev=0
component name=proj type=AffineComponent matrix={folder}/proj.mat
component-node name=gates component=gates input=Append(input, IfDefined(Offset(h, -1)))
component-node name=cell component=cell input=Append(gates, IfDefined(Offset(c, -1)))
dim-range-node name=c input-node=cell dim-offset=0 dim={cells}
dim-range-node name=h input-node=cell dim-offset={cells} dim={cells}
component-node name=proj component=proj input=h
output-node name=output input=proj"""


def can_run(model: fstlm.Model) -> bool:
    """Return whether Kaldi is installed and the model can be exported to it.

    Kaldi's RNNLM has tied input and output embeddings, and the export handles one layer.
    """
    return bool(shutil.which(RESCORER)) and model.shape.tied and model.shape.layers == 1


@dataclass(frozen=True)
class Kaldi:
    """Kaldi's rescorer, on a study's test set with an exported model. Call `prepare` first."""

    study: Study
    model: fstlm.Model
    weights: Weights

    @property
    def folder(self) -> Path:
        return self.study.work / "kaldi"

    def prepare(self) -> None:
        """Write the network, the bigram and the lattices. This does not count in Kaldi's time."""
        folder = self.folder
        folder.mkdir(exist_ok=True)
        self._export_network()
        self._check_network()
        arpa = folder / "bigram.arpa"
        self._save_bigram(arpa)
        run("arpa-to-const-arpa", *BOS_EOS_FLAGS, arpa, folder / "bigram")

        transducer = Transducer(self.model.encoding)
        word_lattices = self.study.read(self.study.test)
        unit_lattices = [self._unit_lattice(lattice, transducer) for lattice in word_lattices]
        fstlm.write_lattices(unit_lattices, folder / "units.ark", "kaldi")
        files = f"ark:{folder}/units.ark", folder / "bigram", f"ark:{folder}/all.ark"
        run("lattice-lmrescore-const-arpa", f"--lm-scale={self.weights['nlm']}", *files)
        write_lines(
            folder / "one.ark", ["one", "0 1 4 0,0,", "1", ""]
        )  # one arc, to time the start-up

    def rescore(self, order: int, beam: int, core: int) -> Outcome:
        """Rescore on one core. Return the best paths' costs, and the CPU time less start-up.

        Kaldi's own costs are approximate, so the paths that it picks are scored again exactly.
        """
        output = self.folder / f"{order}-{beam}"
        command = [
            *(RESCORER, *BOS_EOS_FLAGS, "--normalize-probs=true", "--use-const-arpa=true"),
            *(f"--lm-scale={self.weights['nlm']}", "--acoustic-scale=1"),
            *(f"--max-ngram-order={order}", f"--lattice-compose-beam={beam}"),
            *(self.folder / name for name in ("bigram", "embedding.mat", "network")),
        ]
        start_up = run(*command, f"ark:{self.folder}/one.ark", f"ark:{output}", core=core)
        whole = run(*command, f"ark:{self.folder}/all.ark", f"ark:{output}", core=core)
        run("lattice-1best", f"ark:{output}", f"ark:{output}.best")
        output.unlink()

        lattices = fstlm.read_lattices(f"{output}.best")
        paths = [path for lattice in lattices for path in lattice.nbest(1)]
        lm_costs = self._exact_lm_costs([[int(word) - 1 for word in path.words] for path in paths])
        # The cost of unknown units is in the acoustic cost already.
        lm_costs -= [UNKNOWN_COST * path.words.count(str(UNKNOWN + 1)) for path in paths]
        costs = [path.scores["acoustic"] for path in paths] + self.weights["nlm"] * lm_costs
        return {"costs": costs.tolist(), "cpu_seconds": whole.cpu_seconds - start_up.cpu_seconds}

    def _exact_lm_costs(self, sentences: list[list[int]]) -> Floats:
        """Return fstlm's LM cost for each sentence of units."""
        with PrefixCache(LSTMScorer(self.model)) as cache:
            starts = np.full(len(sentences), ROOT)
            return cache.read(starts, [[*units, END] for units in sentences])[1]

    def _unit_lattice(self, lattice: fstlm.Lattice, transducer: Transducer) -> fstlm.Lattice:
        """Return a lattice over units, with every cost but the LM's as its acoustic cost."""
        subword = compose(lattice.with_weights(self.weights), transducer)
        assert subword.tape is not None
        units = subword.tape.labels
        is_unknown = units == UNKNOWN + 1
        costs = subword.weighted_costs() + self.weights["nlm"] * UNKNOWN_COST * is_unknown
        cleared: dict[str, Any] = {"symbols": None, "tape": None, "default_weights": {}}
        return replace(subword, labels=units, costs={"acoustic": costs}, **cleared)

    def _export_network(self) -> None:
        """Write the LSTM as an nnet3 network and a word embedding.

        The output bias becomes the embedding's last column, which meets a constant 1 in the
        network's output.
        """
        parameters = self.model.parameters
        shape = self.model.shape
        embedding = np.c_[parameters["embedding"], parameters["output_bias"]]
        inputs = parameters["input_0"].T
        recurrent = parameters["recurrent_0"].T
        projection = np.c_[parameters["projection"].T, np.zeros(shape.embedding)]
        matrices = {
            "embedding": np.r_[0 * embedding[:1], embedding],  # Kaldi's word 0 is epsilon
            "gates": np.c_[inputs, np.zeros(len(inputs)), recurrent, parameters["bias_0"]],
            "proj": np.r_[projection, np.eye(shape.cells + 1)[-1:]],
        }
        for name, matrix in matrices.items():
            header = b"\0BFM " + struct.pack("<bibi", 4, len(matrix), 4, matrix.shape[1])
            (self.folder / f"{name}.mat").write_bytes(header + matrix.astype("<f4").tobytes())
        sizes = {"width": shape.embedding + 1, "cells": shape.cells}
        config = NETWORK_CONFIG.format(folder=self.folder, **sizes)
        run(
            "nnet3-init",
            write_lines(self.folder / "network.config", [config]),
            self.folder / "network",
        )

    def _check_network(self) -> None:
        """Raise RuntimeError unless Kaldi's copy of the model gives a sentence the same cost."""
        units = [7, 30, 5, 11]
        words = " ".join(str(unit + 1) for unit in units)
        text = write_lines(self.folder / "check", [f"key {words}"])
        files = map(str, [self.folder / "network", self.folder / "embedding.mat", text])
        command = ["rnnlm-sentence-probs", *BOS_EOS_FLAGS, "--normalize-probs=true", *files]
        printed = subprocess.run(command, capture_output=True, check=True, text=True).stdout
        theirs = -sum(map(float, printed.split()[1:]))
        ours = self._exact_lm_costs([units])[0]
        if abs(ours - theirs) > 0.01:
            raise RuntimeError(f"Kaldi's copy of the model gives {theirs} where fstlm gives {ours}")

    def _save_bigram(self, path: Path) -> None:
        """Write a Kneser-Ney bigram of all the units as ARPA, with Kaldi's labels for words."""
        encoding = self.model.encoding
        sentences = Dictionary(encoding).encode_sentences(list(read_sentences(self.study.texts)))
        units = np.concatenate([[START, *sentence, END] for sentence in sentences])
        unit_of_word = np.arange(len(encoding.units))
        unit_of_word[[START_ID, END_ID, UNKNOWN_ID]] = START, END, UNKNOWN
        tokens = np.argsort(unit_of_word).astype(np.int32)[units]
        keep_unused_units = [-1, 0]
        trie, counts, _ = kneser_ney(count_ngrams(tokens, len(unit_of_word), 2), keep_unused_units)
        labels = Vocabulary.from_text(b"".join(b"%d\n" % (unit + 1) for unit in unit_of_word))
        with writing(path) as file:
            write_arpa(file, labels, trie.sections(counts))

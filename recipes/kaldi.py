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
from recipes.running import Study, run, saved

RESCORER = "lattice-lmrescore-kaldi-rnnlm-pruned"
MARKS = f"--bos-symbol={START + 1}", f"--eos-symbol={END + 1}"
NETWORK = """\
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
    """Kaldi has one matrix for input and output, and the export knows one layer."""
    return bool(shutil.which(RESCORER)) and model.shape.tied and model.shape.layers == 1


@dataclass(frozen=True)
class Kaldi:
    study: Study
    model: fstlm.Model
    weights: Weights

    @property
    def folder(self) -> Path:
        return self.study.work / "kaldi"

    def prepare(self) -> None:
        """None of this counts in Kaldi's time."""
        self.folder.mkdir(exist_ok=True)
        self._export_network()
        self._check_network()
        self._save_bigram(self.folder / "bigram.arpa")
        run("arpa-to-const-arpa", *MARKS, self.folder / "bigram.arpa", self.folder / "bigram")
        transducer = Transducer(self.model.encoding)
        lattices = [self._of_units(each, transducer) for each in self.study.read(self.study.test)]
        fstlm.write_lattices(lattices, self.folder / "units.ark", "kaldi")
        scale, bigram = f"--lm-scale={self.weights['nlm']}", self.folder / "bigram"
        archives = (f"ark:{self.folder}/{name}.ark" for name in ("units", "all"))
        run("lattice-lmrescore-const-arpa", scale, next(archives), bigram, next(archives))
        saved(self.folder / "one.ark", ["one", "0 1 4 0,0,", "1", ""])

    def rescore(self, order: int, beam: int, core: int) -> dict[str, Any]:
        """Its answers' true costs, since its own are approximate, and its time less start-up."""
        out = self.folder / f"{order}-{beam}"
        command = [
            *(RESCORER, *MARKS, "--normalize-probs=true", "--use-const-arpa=true"),
            *(f"--lm-scale={self.weights['nlm']}", "--acoustic-scale=1"),
            *(f"--max-ngram-order={order}", f"--lattice-compose-beam={beam}"),
            *(self.folder / name for name in ("bigram", "embedding.mat", "network")),
        ]
        idle, whole = (
            run(*command, f"ark:{self.folder}/{n}.ark", f"ark:{out}", core=core)
            for n in ("one", "all")
        )
        run("lattice-1best", f"ark:{out}", f"ark:{out}.best")
        paths = [
            path for lattice in fstlm.read_lattices(f"{out}.best") for path in lattice.nbest(1)
        ]
        out.unlink()
        exact = self._own_costs([[int(word) - 1 for word in path.words] for path in paths])
        # The cost of unknown units is in the acoustic cost already.
        exact -= [UNKNOWN_COST * path.words.count(str(UNKNOWN + 1)) for path in paths]
        costs = [path.scores["acoustic"] for path in paths] + self.weights["nlm"] * exact
        return {"costs": costs.tolist(), "cpu_seconds": whole.cpu_seconds - idle.cpu_seconds}

    def _own_costs(self, sentences: list[list[int]]) -> Floats:
        with PrefixCache(LSTMScorer(self.model)) as cache:
            starts = np.full(len(sentences), ROOT)
            return cache.read(starts, [[*units, END] for units in sentences])[1]

    def _of_units(self, lattice: fstlm.Lattice, transducer: Transducer) -> fstlm.Lattice:
        subword = compose(lattice.with_weights(self.weights), transducer)
        assert subword.tape is not None
        units = subword.tape.labels
        costs = subword.weighted_costs() + self.weights["nlm"] * UNKNOWN_COST * (
            units == UNKNOWN + 1
        )
        bare: dict[str, Any] = {"symbols": None, "tape": None, "default_weights": {}}
        return replace(subword, labels=units, costs={"acoustic": costs}, **bare)

    def _export_network(self) -> None:
        """The embedding has the output bias as a last column, which a constant 1 picks up."""
        arrays, shape = self.model.parameters, self.model.shape
        embedding = np.c_[arrays["embedding"], arrays["output_bias"]]
        inputs, recurrent = arrays["input_0"].T, arrays["recurrent_0"].T
        projection = np.c_[arrays["projection"].T, np.zeros(shape.embedding)]
        matrices = {
            "embedding": np.r_[0 * embedding[:1], embedding],
            "gates": np.c_[inputs, np.zeros(len(inputs)), recurrent, arrays["bias_0"]],
            "proj": np.r_[projection, np.eye(shape.cells + 1)[-1:]],
        }
        for name, matrix in matrices.items():
            header = b"\0BFM " + struct.pack("<bibi", 4, len(matrix), 4, matrix.shape[1])
            (self.folder / f"{name}.mat").write_bytes(header + matrix.astype("<f4").tobytes())
        config = NETWORK.format(width=shape.embedding + 1, cells=shape.cells, folder=self.folder)
        run("nnet3-init", saved(self.folder / "network.config", [config]), self.folder / "network")

    def _check_network(self) -> None:
        units = [7, 30, 5, 11]
        text = saved(self.folder / "check", [" ".join(["key", *(str(unit + 1) for unit in units)])])
        files = self.folder / "network", self.folder / "embedding.mat", text
        command = ["rnnlm-sentence-probs", *MARKS, "--normalize-probs=true", *map(str, files)]
        printed = subprocess.run(command, capture_output=True, check=True, text=True).stdout
        ours, theirs = self._own_costs([units])[0], -sum(map(float, printed.split()[1:]))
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

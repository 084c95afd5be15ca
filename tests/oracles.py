"""Reference implementations: slow, plain, and sharing no code with the package."""

import math
import random
from dataclasses import dataclass

import numpy as np
import pynini

import fstlm

MARKS = {"<eps>", "<s>", "</s>", "<sil>", "!NULL", "!SENT_START", "!SENT_END", "!ENTER", "!EXIT"}
WORDS = [
    *("ein", "Mann", "mann", "Haus", "Hausboot", "1999", "2016", "Größe-2016?", "qxé", "New York"),
    *("[", "\\", "</w>", "@@", "<unk>", '"', "<eps>", "<eps>", "<s>", "</s>", "!NULL"),
]


@dataclass
class Graph:
    """A lattice as plain data: (source, target, symbol, cost) arcs, and each final state's cost."""

    arcs: list
    finals: dict
    start: int = 0

    @classmethod
    def random(cls, seed, words=WORDS, states=7):
        """Return a random acyclic graph with dead ends, repeated strings and negative costs."""
        rng = random.Random(seed)
        order = list(range(rng.randint(2, states)))
        rng.shuffle(order)
        arcs = []
        for position, source in enumerate(order[:-1]):
            for _ in range(rng.randint(1, 3)):
                target = rng.choice(order[position + 1 : position + 3])
                arcs.append((source, target, rng.choice(words), rng.randint(-64, 256) / 64))
        dead_end = order[0], len(order), words[0], -9
        unreachable = len(order) + 1, order[-1], words[0], -9
        arcs += [dead_end, unreachable]
        rng.shuffle(arcs)
        finals = {state: rng.randint(0, 128) / 64 for state in (rng.choice(order), order[-1])}
        return cls(arcs, finals, order[0])

    @classmethod
    def sausage(cls, slots):
        """Return a confusion network. Each word of a slot costs 1/8 more than the one before."""
        arcs = [(n, n + 1, w, k / 8) for n, slot in enumerate(slots) for k, w in enumerate(slot)]
        return cls(arcs, {len(slots): 0})

    def fst(self):
        table = pynini.SymbolTable()
        table.add_symbol("<eps>")
        fst = pynini.Fst()
        fst.add_states(1 + max([self.start, *self.finals, *(max(arc[:2]) for arc in self.arcs)]))
        fst.set_start(self.start)
        for source, target, symbol, cost in self.arcs:
            label = table.add_symbol(symbol)
            fst.add_arc(source, pynini.Arc(label, label, cost, target))
        for state, cost in self.finals.items():
            fst.set_final(state, cost)
        return fst.set_input_symbols(table).set_output_symbols(table)

    def lattice(self, key="key"):
        return fstlm.Lattice.from_fst(self.fst(), key)

    def strings(self):
        """Return the lowest cost of each word string, by walking every path."""
        found = {}
        stack = [(self.start, (), 0.0)]
        while stack:
            state, words, cost = stack.pop()
            if state in self.finals:
                found[words] = min(found.get(words, math.inf), cost + self.finals[state])
            for source, target, symbol, arc_cost in self.arcs:
                if source == state:
                    extended = words if symbol in MARKS else (*words, symbol)
                    stack.append((target, extended, cost + arc_cost))
        return found


def strings_of(lattice):
    """Return the lowest cost of each word string of a Lattice, under its own weights."""
    names = [lattice.symbols[label] if label else "<eps>" for label in lattice.labels.tolist()]
    arcs = zip(lattice.source, lattice.target, names, lattice.weighted_costs(), strict=True)
    return Graph(list(arcs), {lattice.end: 0}).strings() if lattice.arcs else {}


def lstm_logits(model, units):
    """Return the logits after `<s>` and after each unit, by the LSTM's equations in float64."""
    weights = {name: array.astype(np.float64) for name, array in model.parameters.items()}
    outputs, cells = np.zeros((2, model.shape.layers, model.shape.cells))
    rows = []
    for unit in [0, *units]:
        activations = weights["embedding"][unit]
        for n in range(model.shape.layers):
            gates = activations @ weights[f"input_{n}"] + outputs[n] @ weights[f"recurrent_{n}"]
            i, f, c, o = np.split(gates + weights[f"bias_{n}"], 4)
            cells[n] = cells[n] / (1 + np.exp(-f)) + np.tanh(c) / (1 + np.exp(-i))
            activations = outputs[n] = np.tanh(cells[n]) / (1 + np.exp(-o))
        if model.shape.tied:
            logits = weights["embedding"] @ (activations @ weights["projection"])
        else:
            logits = weights["output"] @ activations
        rows.append(logits + weights["output_bias"])
    return np.array(rows)


def lstm_cost(model, units, skip=0):
    """Return -ln P(units </s>), leaving out the costs of the first `skip` units."""
    logits = lstm_logits(model, units)
    terms = np.log(np.exp(logits).sum(axis=1)) - logits[range(len(logits)), [*units, 1]]
    return terms[skip:].sum()


def sentence_cost(model, words, unknown=20):
    """Return a sentence's LSTM cost. `unknown` is the OOV penalty, or "free" to skip OOVs."""
    units = [unit for spelling in model.encoding.encode(words) for unit in spelling]
    if unknown == "free":
        return lstm_cost(model, [unit for unit in units if unit != 2])
    return lstm_cost(model, units) + unknown * units.count(2)


def rescored_strings(graph, model, lm_weight, penalty, unknown=20):
    """Return each word string's cost after rescoring with an LSTM, by brute force."""
    return {
        words: cost + lm_weight * sentence_cost(model, words, unknown) + penalty * len(words)
        for words, cost in graph.strings().items()
    }


class BackOff:
    """A random trigram model, with back-off weights of both signs.

    With `gaps`, a trigram's last two words need not be a bigram, as after pruning.
    """

    def __init__(self, words, seed=0, gaps=True):
        rng = random.Random(seed)
        self.words = ["<s>", "</s>", "<unk>", *words]
        ngrams = [(word,) for word in self.words]
        for order in (1, 2):
            histories = [n for n in ngrams if len(n) == order and n[-1] != "</s>"]
            ngrams += [(*h, word) for h in histories for word in rng.sample(self.words[1:], 3)]
        ngrams = [n for n in ngrams if gaps or len(n) < 3 or n[1:] in ngrams]
        self.logs = {ngram: -rng.randint(1, 200) / 64 for ngram in ngrams}  # log10 probabilities
        self.back_offs = {n: rng.choice([0, -0.5, -1.25, 0.25]) for n in ngrams if len(n) < 3}

    def save(self, path):
        """Write the model as an ARPA file, and return its path."""
        orders = [[n for n in self.logs if len(n) == order] for order in (1, 2, 3)]
        lines = ["\\data\\", *(f"ngram {n}={len(each)}" for n, each in enumerate(orders, 1))]
        for order, ngrams in enumerate(orders, 1):
            lines += ["", f"\\{order}-grams:"]
            for ngram in ngrams:
                back_off = [self.back_offs[ngram]] if self.back_offs.get(ngram) else []
                fields = [self.logs[ngram], " ".join(ngram), *back_off]
                lines.append("\t".join(map(str, fields)))
        path.write_text("\n".join([*lines, "", "\\end\\", ""]))
        return path

    def cost(self, words):
        """Return -ln P(words </s>), by the back-off recursion."""

        def log(ngram):
            if ngram in self.logs:
                return self.logs[ngram]
            return self.back_offs.get(ngram[:-1], 0) + log(ngram[1:])

        tokens = [token if token in self.words else "<unk>" for token in " ".join(words).split()]
        text = ("<s>", *tokens, "</s>")
        return -math.log(10) * sum(log(text[max(0, n - 2) : n + 1]) for n in range(1, len(text)))

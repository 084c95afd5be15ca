"""The speech model from its equations, and CTC by every alignment."""

import itertools

import numpy as np
from scipy.special import log_softmax, softmax

from tests.networks.translation_oracle import sigmoid


def lstm(gates, cell):
    i, f, c, o = np.split(gates, 4)
    cell = sigmoid(f) * cell + sigmoid(i) * np.tanh(c)
    return sigmoid(o) * np.tanh(cell), cell


class SpeechOracle:
    """A speech model's costs for one recording."""

    def __init__(self, model, path):
        self.w, self.shape = {n: a.astype(float) for n, a in model.parameters.items()}, model.shape
        h = model.source.encode(path)
        for layer in range(self.shape.layers):
            if layer < 2:
                h = np.pad(h, [(0, len(h) % 2), (0, 0)]).reshape(-1, 2 * h.shape[1])
            ahead, back = np.split(self.affine(f"listener_{layer}_input", h), 2, axis=1)
            own = self.w[f"listener_{layer}_recurrent"]
            h = np.hstack([self.one_way(ahead, own[0]), self.one_way(back[::-1], own[1])[::-1]])
        self.h = h

    def affine(self, name, x):
        return x @ self.w[name] + self.w[f"{name}_bias"]

    def one_way(self, gates, recurrent):
        outputs, cell = [np.zeros(self.shape.cells)], 0
        for below in gates:
            output, cell = lstm(below + outputs[-1] @ recurrent, cell)
            outputs.append(output)
        return outputs[1:]

    def steps(self, units, temperature=1):
        """For each unit and `</s>`: every unit's cost, and the attention."""
        w, h, found = self.w, self.h, []
        s, cell, attention = np.zeros(2 * self.shape.cells), 0, np.eye(len(h))[0]
        for last in [0, *units]:
            gates = self.affine("unit_input", w["embedding"][last] * self.shape.embedding**0.5)
            s, cell = lstm(gates + np.r_[s, attention @ h] @ w["speller_recurrent"], cell)
            f = np.array([np.correlate(attention, each, "same") for each in w["filters"].T]).T
            hidden = np.tanh(s @ w["query"] + self.affine("keys", h) + f @ w["location"])
            attention = softmax(hidden @ w["energy"][:, 0])
            features = np.tanh(self.affine("deep", np.r_[s, attention @ h]))
            logits = w["output"] @ features + w["output_bias"]
            found.append((-log_softmax(logits / temperature), attention))
        return found

    def cost(self, units, temperature=1):
        steps = zip(self.steps(units, temperature), [*units, 1], strict=True)
        return sum(costs[unit] for (costs, _), unit in steps) + 20 * units.count(2)

    def ctc_cost(self, units):
        """By the forward algorithm over the string with blanks put in."""
        chances = softmax(self.affine("ctc", self.h), axis=1)
        string = np.array([0, *itertools.chain(*((unit, 0) for unit in units))])
        skips = np.r_[False, False, string[2:] != string[:-2]][: len(string)]
        forward = np.eye(len(string))[0]
        for row in chances:
            before = np.pad(forward, (2, 0))
            forward = (forward + before[1:-1] + skips * before[:-2]) * row[string]
        return -np.log(forward[-2:].sum()) + 20 * units.count(2)


def ctc_strings(chances):
    """The probability of each string."""
    strings = {}
    for path in itertools.product(range(chances.shape[1]), repeat=len(chances)):
        string = tuple(unit for unit, _ in itertools.groupby(path) if unit)
        strings[string] = strings.get(string, 0) + chances[range(len(path)), path].prod()
    return strings

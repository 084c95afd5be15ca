"""The translation model from its equations, a sentence at a time and in double precision."""

import functools

import numpy as np

import fstlm
from fstlm.networks.shape import TranslationShape
from fstlm.scorers.sources import SourceText
from tests.conftest import learn_encoding, random_parameters, with_random_parameters


@functools.cache
def random_translator(layers=1, fused=False):
    encoding, source = learn_encoding("a b"), SourceText(learn_encoding("x y z", "unk"), 1.0)
    lm = with_random_parameters(encoding, 2).shape if fused else None
    shape = TranslationShape(len(encoding.units), 4, 5, layers, not fused, 6, lm)
    parameters = random_parameters(shape, seed=2, deviation=0.6)
    return fstlm.Model(encoding, shape, parameters, {}, source=source)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gru(below, recurrent, state):
    (r, z, n), (own_r, own_z, own_n) = np.split(below, 3), np.split(state @ recurrent, 3)
    keep = sigmoid(z + own_z)
    return keep * state + (1 - keep) * np.tanh(n + sigmoid(r + own_r) * own_n)


def translation_steps(model, source, units):
    """For each unit and `</s>`: its cost, the attention, and the controller's value."""
    w, shape = {n: array.astype(float) for n, array in model.parameters.items()}, model.shape

    def affine(name, x):
        return x @ w[name] + w[f"{name}_bias"]

    def one_way(gates, recurrent):
        states = [np.zeros(shape.cells)]
        for below in gates:
            states.append(gru(below, recurrent, states[-1]))
        return states[1:]

    given = [unit for word in model.source.encoding.encode(source.split()) for unit in word]
    h = w["source_embedding"][[*given, 1]] * shape.embedding**0.5
    for layer in range(shape.layers):
        ahead, back = np.split(affine(f"encoder_{layer}_input", h), 2, axis=1)
        own = w[f"encoder_{layer}_recurrent"]
        h = np.hstack([one_way(ahead, own[0]), one_way(back[::-1], own[1])[::-1]])
    s, steps = np.tanh(affine("initial", h.mean(axis=0))), []
    outputs, cells = np.zeros((2, shape.lm.layers, shape.lm.cells)) if shape.lm else ((), ())
    for last, unit in zip([0, *units], [*units, 1], strict=True):
        y, gate = w["embedding"][last] * shape.embedding**0.5, None
        s = gru(affine("unit_input", y), w["unit_recurrent"], s)
        energies = np.exp(np.tanh(affine("keys", h) + s @ w["query"]) @ w["energy"][:, 0])
        context = (attention := energies / energies.sum()) @ h
        s = gru(affine("context_input", context), w["context_recurrent"], s)
        pieces = affine("deep", np.r_[s, context, y])
        if shape.lm:
            flow = w["lm_embedding"][last]
            for n in range(shape.lm.layers):
                gates = flow @ w[f"lm_input_{n}"] + outputs[n] @ w[f"lm_recurrent_{n}"]
                i, f, c, o = np.split(gates + w[f"lm_bias_{n}"], 4)
                cells[n] = sigmoid(f) * cells[n] + sigmoid(i) * np.tanh(c)
                flow = outputs[n] = sigmoid(o) * np.tanh(cells[n])
            (gate,) = sigmoid(affine("controller", flow))
            pieces += gate * flow @ w["deep_lm"]
        logits = w.get("output", w["embedding"]) @ pieces.reshape(2, -1).max(axis=0)
        logits += w["output_bias"]
        steps.append((np.log(np.exp(logits).sum()) - logits[unit], attention, gate))
    return steps


def units_of(model, words):
    return [unit for spelling in model.encoding.encode(words) for unit in spelling]


def translation_cost(model, source, units):
    return sum(cost for cost, *_ in translation_steps(model, source, units)) + 20 * units.count(2)

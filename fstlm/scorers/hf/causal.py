"""A pretrained causal Transformer as a Scorer. Importing this module imports PyTorch."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache

from fstlm.encoding.tokeniser import Tokeniser
from fstlm.encoding.units import END, SPECIAL_UNITS, START
from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats, Ints
from fstlm.scorers.protocol import Scorer
from fstlm.scorers.slots import Slots

NONE = -1
STEP_BYTES = 2**27  # for the logits and the histories' keys and values in one call
TOLERANCE = 2e-3
TRIAL = "A short sentence tries the model."
LINK = np.dtype(
    [("parent", "i8"), ("token", "i8"), ("depth", "i8"), ("first", "i8"), ("normaliser", "f4")]
)


class TransformerScorer(Scorer):
    """A state holds its own token's keys and values and points to its parent, so prefixes share.

    It also holds the softmax's input and log normaliser, so a cost is one dot product. Each of
    these two savings is tried on a sentence first. A model that they do not suit reads whole
    histories again, or has its logits kept.
    """

    unknown = 0.0  # a tokeniser spells any word
    needs_ancestors = True
    expensive = True
    recombines = False

    def __init__(self, network: Any, tokeniser: Tokeniser, start: int, end: int) -> None:
        """`start` and `end` are the model's tokens for the two ends of a text."""
        self.encoding, self._network, self._head = (
            tokeniser,
            network,
            network.get_output_embeddings(),
        )
        self.max_units = getattr(network.config, "max_position_embeddings", None) or self.max_units
        self._tokens = np.arange(len(tokeniser.units)) - len(SPECIAL_UNITS)
        self._tokens[: len(SPECIAL_UNITS)] = start, end, end
        trial, line_break = tokeniser.tokenise([TRIAL, "\n"])
        self._between_sentences = self._tokens[line_break[-1] if line_break else END]
        self._choose_savings(np.array(trial))

    def __reduce__(self) -> tuple[Any, ...]:
        return self.reopen, ()

    def start(self) -> int:
        return int(self._follow(np.array([NONE]), self._tokens[[START]])[0])

    def advance(self, states: Ints, units: Ints) -> Ints:
        return self._follow(
            states, np.where(units == END, self._between_sentences, self._tokens[units])
        )

    def cost(self, states: Ints, units: Ints) -> Floats:
        tokens = self._tokens[units]
        if self._keeps_logits:
            logits = self._features[states, tokens]
        else:
            logits = np.einsum(
                "ij,ij->i", self._features[states], self._head.weight[tokens].numpy()
            )
            logits += 0 if self._head.bias is None else self._head.bias[tokens].numpy()
        return self._links["normaliser"][states].astype(np.float64) - logits

    def release(self, states: Ints) -> None:
        self._slots.release(states)

    def _choose_savings(self, units: Ints) -> None:
        tokens = torch.from_numpy(self._tokens[np.r_[START, units]])[None]
        with self._softmax_inputs() as inputs:
            logits = self._call(tokens)[0]
        short = self._call(tokens[:, :2])[0]
        if not torch.allclose(short.log_softmax(1), logits[:2].log_softmax(1), 0, TOLERANCE):
            raise InputError("is not a causal language model: it looks at the words to come")
        expected = -logits.log_softmax(1)[np.arange(len(units)), tokens[0, 1:]].numpy()
        self._keeps_logits = not (inputs and torch.allclose(self._head(inputs[0][0]), logits))
        self._logits = logits.shape[1]
        width = self._logits if self._keeps_logits else inputs[0].shape[-1]
        try:
            self._call(tokens, cache=(cache := DynamicCache()))
            self._clear(_newest(cache).shape[1:], width)
            for pads in (True, False):
                self._pads = pads  # whether histories of any lengths can share a call
                if np.allclose(self._stepwise(units), expected, 0, TOLERANCE):
                    return
        except (AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError):
            pass  # its past is not keys and values of one shape
        self._pads = True
        self._clear((0,), width)

    def _stepwise(self, units: Ints) -> Floats:
        """The costs of the units, by states that are computed together, whatever their depths."""
        states = np.array([self.start()])
        for unit in units[:-1]:
            states = np.append(states, self.advance(states[-1:], np.array([unit])))
        together = self.advance(states[:-1], units[:-1])
        costs = self.cost(np.r_[states[0], together], units)
        self.release(np.r_[states, together])
        return costs

    def _clear(self, past_shape: tuple[int, ...], width: int) -> None:
        self._links = np.zeros(0, LINK)
        self._pasts = np.zeros((0, *past_shape), np.float32)  # [states, layers, 2, heads, size]
        self._features = np.zeros((0, width), np.float32)
        self._slots = Slots(self._links, self._pasts, self._features)
        self._past_bytes = 4 * math.prod(past_shape)
        self.state_bytes = self._past_bytes + 4 * width + LINK.itemsize

    def _follow(self, parents: Ints, tokens: Ints | int, states: Ints | None = None) -> Ints:
        states = self._slots.allocate(len(parents)) if states is None else states
        links = self._links
        depths = np.where(parents == NONE, 0, links["depth"][parents] + 1)
        if (deepest := int(depths.max())) >= self.max_units:
            raise InputError(f"a sentence is beyond the model's {self.max_units} tokens")
        links["parent"][states], links["token"][states] = parents, tokens
        links["depth"][states] = depths
        links["first"][states] = np.where(parents == NONE, states, links["first"][parents])
        per_row = 4 * self._logits + deepest * (self._past_bytes or 4 * self._logits)
        per_row += self._bytes_beside(states)
        order = np.argsort(depths)
        steps = () if self._pads else 1 + np.flatnonzero(np.diff(depths[order]))
        for group in np.split(states[order], steps):
            calls = min(len(group), -(-len(group) * per_row // STEP_BYTES))
            for alike in np.array_split(group, calls):
                self._compute(alike)
        return states

    def _bytes_beside(self, states: Ints) -> int:
        """What a row needs in a call, besides its logits and its history."""
        return 0

    def _call(
        self,
        tokens: torch.Tensor,
        states: Ints | None = None,
        cache: Any = None,
        mask: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """The logits, [rows, steps, tokens]. With a mask, each row is one step of its state."""
        step = {}
        if mask is not None and states is not None:
            positions = torch.tensor(self._links["depth"][states, None])
            step = {"attention_mask": mask, "position_ids": positions}
        past = {} if cache is None else {"cache": cache}
        return self._network(tokens, use_cache=cache is not None, **past, **step).logits

    def _compute(self, states: Ints) -> None:
        """Fill in states whose links are set."""
        lines = self._lineages(states)
        with self._softmax_inputs() as inputs:
            logits, last = self._step(lines) if self._past_bytes else self._read_whole(lines)
        rows = np.arange(len(states))
        logits = logits[rows, last]
        self._features[states] = (logits if self._keeps_logits else inputs[0][rows, last]).numpy()
        self._links["normaliser"][states] = logits.logsumexp(1).numpy()

    def _lineages(self, states: Ints) -> Ints:
        """[states, steps], each one's ancestors and itself, padded on the left with NONE."""
        columns = [states]
        for _ in range(self._links["depth"][states].max()):
            columns.append(np.where(columns[-1] == NONE, NONE, self._links["parent"][columns[-1]]))
        return np.stack(columns[::-1], axis=1)

    def _step(self, lines: Ints) -> tuple[torch.Tensor, Ints]:
        """Logits, [states, 1, tokens], from the ancestors' keys and values; and their place."""
        states, cache, pasts = lines[:, -1], DynamicCache(), torch.from_numpy(self._pasts)
        ancestors = torch.from_numpy(np.where(lines == NONE, lines[:, -2:-1], lines)[:, :-1])
        for layer in range(pasts.shape[1] if ancestors.numel() else 0):
            cache.update(*pasts[:, layer][ancestors].permute(2, 0, 3, 1, 4), layer)
        tokens = torch.tensor(self._links["token"][states, None])
        logits = self._call(tokens, states, cache, torch.from_numpy(lines != NONE).long())
        self._pasts[states] = _newest(cache).numpy()
        return logits, np.zeros_like(states)

    def _read_whole(self, lines: Ints) -> tuple[torch.Tensor, Ints]:
        """Logits, [states, steps, tokens], of whole histories; and the place of each one's last."""
        in_order = np.take_along_axis(lines, np.argsort(lines == NONE, 1, "stable"), 1)
        tokens = np.where(in_order == NONE, self._tokens[END], self._links["token"][in_order])
        logits = self._call(torch.from_numpy(tokens), lines[:, -1])
        return logits, self._links["depth"][lines[:, -1]]

    @contextmanager
    def _softmax_inputs(self) -> Iterator[list[torch.Tensor]]:
        inputs: list[torch.Tensor] = []
        with self._head.register_forward_pre_hook(lambda _, given: inputs.append(given[0])):
            yield inputs


def _newest(cache: Any) -> torch.Tensor:
    """[rows, layers, 2, heads, size], the keys and values of the last token."""
    pairs = [(layer.keys[:, :, -1], layer.values[:, :, -1]) for layer in cache.layers]
    return torch.stack([torch.stack(pair, 1) for pair in pairs], 1)

"""A pretrained encoder-decoder as a Scorer. Importing this module imports PyTorch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache, EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput

from fstlm.encoding.tokeniser import Tokeniser
from fstlm.lattice.arrays import Ints
from fstlm.scorers.hf.causal import NONE, TRIAL, TransformerScorer

MAX_COPIED = 2**22  # bytes for each row. A larger source, as Whisper's is, has calls of its own.


class Seq2SeqScorer(TransformerScorer):
    """Each live source keeps its encoder's output, and the decoder's keys and values for that.

    Args:
        inputs: makes the encoder's input, a batch of one. It refuses a source that is too long.
        opening: the decoder's tokens before a text.
    """

    def __init__(
        self,
        network: Any,
        tokeniser: Tokeniser,
        inputs: Callable[[Any], torch.Tensor],
        opening: Sequence[int],
        end: int,
        reads: str,
    ) -> None:
        self._inputs, self._opening, self.reads = inputs, opening, reads
        self._encoder = network.get_encoder()
        self._encoded: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}  # by the first state
        self._trial = self._encode(network, TRIAL if reads == "text" else None)
        self.source_bytes = sum(each.nbytes for each in self._trial)
        self._apart = self.source_bytes > MAX_COPIED
        super().__init__(network, tokeniser, opening[0], end)
        self.max_units = getattr(network.config, "max_target_positions", self.max_units)

    def max_output_length(self, source: Any) -> int:
        places = self._inputs(source).shape[-1]
        return min(3 * places + 10, self.max_units - len(self._opening) - 1)

    def start_from(self, sources: Sequence[Any]) -> Ints:
        """A handle's own ancestors are freed with it."""
        firsts = self._slots.allocate(len(sources))
        for first, source in zip(firsts.tolist(), sources, strict=True):
            self._encoded[first] = self._encode(self._network, source)
        states = self._follow(np.full_like(firsts, NONE), self._opening[0], firsts)
        for token in self._opening[1:]:
            states = self._follow(states, token)
        return states

    def release(self, states: Ints) -> None:
        roots = states[self._links["depth"][states] == len(self._opening) - 1]
        roots = roots[np.isin(self._links["first"][roots], list(self._encoded))]
        if len(roots):
            lines = self._lineages(roots)
            states = np.concatenate((states, lines[:, :-1].ravel()))
            for first in lines[:, 0].tolist():
                del self._encoded[first]
        super().release(states)

    def _encode(self, network: Any, source: Any) -> tuple[torch.Tensor, torch.Tensor]:
        """[places, width] and [places, layers, 2, heads, size]"""
        encoded = self._encoder(self._inputs(source))
        cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        opening = torch.tensor([self._opening[:1]])
        network(encoder_outputs=encoded, decoder_input_ids=opening, cache=cache, use_cache=True)
        layers = cache.cross_attention_cache.layers
        pairs = torch.stack([torch.stack((layer.keys[0], layer.values[0])) for layer in layers])
        return encoded.last_hidden_state[0], pairs.permute(3, 0, 1, 2, 4)

    def _sources(self, states: Ints | None) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """A state that did not come of `start_from` has the trial's."""
        firsts = [NONE] if states is None else self._links["first"][states].tolist()
        return [self._encoded.get(first, self._trial) for first in firsts]

    def _bytes_beside(self, states: Ints) -> int:
        return 0 if self._apart else max(pairs.nbytes for _, pairs in self._sources(states))

    def _compute(self, states: Ints) -> None:
        groups = self._links["first"][states] * self._apart
        for group in np.unique(groups):
            super()._compute(states[groups == group])

    def _call(
        self,
        tokens: torch.Tensor,
        states: Ints | None = None,
        cache: Any = None,
        mask: torch.Tensor | None = None,
    ) -> torch.Tensor:
        outputs, pairs = zip(*self._sources(states), strict=True)
        present = pad_sequence([torch.ones(len(each), dtype=torch.long) for each in outputs], True)
        if cache is not None:
            crossing = DynamicCache()
            for layer, pair in enumerate(_batch(pairs).permute(2, 3, 0, 4, 1, 5)):
                crossing.update(*pair[:, :, :, :0], layer)  # which copies what it is given
                crossing.layers[layer].keys, crossing.layers[layer].values = pair
            cache = EncoderDecoderCache(cache, crossing)
        return self._network(
            encoder_outputs=BaseModelOutput(_batch(outputs)),
            attention_mask=present,
            decoder_input_ids=tokens,
            decoder_attention_mask=mask,
            cache=cache,
            use_cache=cache is not None,
        ).logits


def _batch(rows: Sequence[torch.Tensor]) -> torch.Tensor:
    """Padded; or a view, if they are all one tensor."""
    if all(row is rows[0] for row in rows):
        return rows[0].expand(len(rows), *rows[0].shape)
    return pad_sequence(list(rows), True)

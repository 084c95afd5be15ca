"""The CTC search: from one recording's emissions to a word lattice."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats
from fstlm.lattice.graph import CTC, WORDS, Weights
from fstlm.lattice.hypothesis import Hypothesis
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.symbols import EPSILON
from fstlm.ngram.model import NgramModel
from fstlm.ngram.trie import EMPTY_STATE
from fstlm.scorers.ngram import NgramScorer
from fstlm.scorers.protocol import Scorer
from fstlm.search import defaults
from fstlm.search.ctc.emissions import to_log_probabilities
from fstlm.search.ctc.label_table import LabelTable
from fstlm.search.ctc.labels import CtcLabels
from fstlm.search.ctc.lexicon import build_lexicon, empty_lexicon, state_after
from fstlm.search.ctc.records import EMPTY, NONE, PARAMETERS, Records, WordGraph
from fstlm.search.ctc.token_passing import Models
from fstlm.search.ctc.word_graph import PrunedGraph, best_arcs, prune_graph, spell_words
from fstlm.search.ctc.workspace import run_search
from fstlm.search.hotwords import HOTWORDS, Hotwords


@dataclass(frozen=True)
class CtcSettings:
    """The settings of the CTC search. Beams are in natural logarithms of CTC probability.

    Attributes:
        beam: how much more than the best hypothesis of a frame another may cost. The default is
            9 + 4 × the LM's weight. A beam of 4 + 5 × that weight finds nearly the same best path
            in a half to a third of the time, but makes a poorer lattice.
        max_active: the most hypotheses that survive a frame.
        lattice_beam: how much more than the best path a path of the lattice may cost. The default
            is the beam.
        oov_cost: the unigram cost of a word that the LM lacks, before its letters are added. It
            replaces the LM's own unigram cost for `<unk>`, and the LM's weight applies to it.
        oov_letter_cost: what each letter adds to that. At 0, a wide beam joins several words into
            one OOV word. If the labels mark no spaces, each letter also pays `oov_cost`.
        score_boundaries: whether the LM scores `<s>` and `</s>`.
        max_labels: the most labels that are tried in a frame.
        max_label_cost: a label that costs more than this is tried only if it is its frame's best.
        max_incoming_arcs: the most arcs that enter a state of the lattice.

    Raises:
        InputError: if a value is out of range.
    """

    beam: float | None = None
    max_active: int = defaults.CTC_MAX_ACTIVE
    lattice_beam: float | None = None
    oov_cost: float = defaults.CTC_OOV_COST
    oov_letter_cost: float = defaults.CTC_OOV_LETTER_COST
    score_boundaries: bool = True
    max_labels: int = 32
    max_label_cost: float = math.inf
    max_incoming_arcs: int = 64

    def __post_init__(self) -> None:
        minimums = {
            "beam": 0,
            "lattice_beam": 0,
            "max_active": 1,
            "max_labels": 1,
            "max_incoming_arcs": 1,
        }
        for name, minimum in minimums.items():
            value = getattr(self, name)
            if value is not None and not value >= minimum:
                raise InputError(f"{name} must be {minimum} or more, not {value}")
        for name in ("oov_cost", "oov_letter_cost"):
            if not math.isfinite(getattr(self, name)):
                raise InputError(f"{name} must be a finite number, not {getattr(self, name)}")


class CtcSearch:
    """A beam search over CTC emissions with an open vocabulary, guided by an n-gram model or none.

    A word string's `ctc` cost is that of its best alignment. Threads may share a search, and its
    kernel releases the GIL.

    Attributes:
        labels: the CTC model's labels.
        settings: the beams and OOV costs.
        lm_name: the name of the LM's score, or None if there is no LM.
    """

    def __init__(
        self,
        labels: CtcLabels,
        ngram: NgramModel | None = None,
        settings: CtcSettings = CtcSettings(),
        *,
        lm_name: str = "nlm",
        vocabulary: Sequence[str] | None = None,
    ) -> None:
        """Build the trie of the LM's spellings.

        Args:
            labels: the CTC model's labels.
            ngram: a model over words, in any case; see `guiding_ngram`.
            settings: the beams and OOV costs.
            lm_name: the name for the LM's score.
            vocabulary: if given, the LM's words that are not in this list are OOV. A KenLM binary
                that was built without its words needs it.

        Raises:
            InputError: if the labels cannot spell most of the LM's words, or `lm_name` is taken.
        """
        if lm_name in (CTC, HOTWORDS, WORDS):
            raise InputError(f"a language model cannot be called {lm_name}; a score has that name")
        self.labels = labels
        self.settings = settings
        self.lm_name = None if ngram is None else lm_name
        self._label_table = LabelTable.of(labels)
        self._context: Sequence[str] = ()
        if ngram is None:
            self._lexicon = empty_lexicon()
        else:
            self._lexicon = build_lexicon(labels, ngram, vocabulary)

    def weights(self, changes: Weights | None = None, hotwords: bool = False) -> dict[str, float]:
        """Return the weight of each score that the search has.

        Args:
            changes: weights that override the defaults. Those of other scores are ignored, so the
                weights of a whole system, with its rescoring models, may be passed.
            hotwords: whether to include the score `hotwords`.
        """
        weights = {CTC: 1.0}
        if self.lm_name is not None:
            weights[self.lm_name] = defaults.CTC_LM_WEIGHT
        if hotwords:
            weights[HOTWORDS] = defaults.HOTWORD_WEIGHT
        weights[WORDS] = 0.0 if self.lm_name is None else defaults.CTC_WORD_PENALTY
        changes = changes or {}
        return {name: float(changes.get(name, weight)) for name, weight in weights.items()}

    def with_settings(self, settings: CtcSettings) -> "CtcSearch":
        """Return a search with other settings, which shares this one's trie."""
        search = copy(self)
        search.settings = settings
        return search

    def with_context(self, words: Sequence[str]) -> "CtcSearch":
        """Return a search whose LM has already read these words of the sentence."""
        search = copy(self)
        search._context = words
        return search

    def decode(
        self,
        key: str,
        emissions: ArrayLike,
        weights: Weights | None = None,
        hotwords: Hotwords | None = None,
        frame_shift: float = 0.02,
    ) -> Lattice:
        """Search one recording, and return its lattice.

        Args:
            key: the utterance ID.
            emissions: [frames, labels], in any form that `to_log_probabilities` takes.
            weights: weights that override the defaults, as for the method `weights`.
            hotwords: the phrases to favour, if any.
            frame_shift: the time from one frame to the next, in seconds.

        Returns:
            A lattice with the costs `ctc`, the LM's, and `hotwords` if they were given. Its default
            weights are the search's, so `best()` is the search's answer. A word's times run from
            the first frame of its first letter to the end of the last frame of its last. They are
            exact on the best path. An arc that other paths share has one of their alignments, so
            on those paths a word may occasionally overlap the next.

        Raises:
            InputError: if the emissions are unusable, a weight is not finite, or the weight of
                `ctc` or the frame shift is not above 0.
        """
        if not 0 < frame_shift < math.inf:
            raise InputError(f"the frame shift must be above 0 seconds, not {frame_shift}")
        all_weights = self.weights(weights, hotwords is not None)
        parameters = self._parameters(all_weights, self.settings.lattice_beam)
        graph, final_state = self._search(emissions, parameters, hotwords)
        pruned = prune_graph(graph, final_state, parameters["lattice_beam"][0])
        arcs = pruned.arcs

        _, first_arcs, word_of_arc = np.unique(arcs["spelling"], True, True)
        last_links = arcs["link"][first_arcs].astype(np.int64)
        label_of_word = {"": 0}
        words = spell_words(graph, last_links, *self._label_table.written)
        word_labels = [label_of_word.setdefault(word, len(label_of_word)) for word in words]
        symbols = {label: word or EPSILON for word, label in label_of_word.items()}
        labels = np.array(word_labels, np.int64)[word_of_arc]

        costs = self._named_costs(pruned, all_weights)
        return Lattice(
            key,
            pruned.source,
            pruned.target,
            labels,
            costs,
            symbols,
            default_weights=all_weights,
            times=_times(arcs, frame_shift),
            _trusted=True,
        )

    def best_hypothesis(
        self,
        emissions: ArrayLike,
        weights: Weights | None = None,
        hotwords: Hotwords | None = None,
        frame_shift: float = 0.02,
    ) -> Hypothesis:
        """Return the best path of `decode`'s lattice, without the cost of making the lattice."""
        all_weights = self.weights(weights, hotwords is not None)
        parameters = self._parameters(all_weights, lattice_beam=0)
        graph, final_state = self._search(emissions, parameters, hotwords)
        arcs = best_arcs(graph, final_state)
        word_arcs = arcs[:-1]
        words = spell_words(graph, word_arcs["link"].astype(np.int64), *self._label_table.written)

        scores: dict[str, float] = {}
        if self.lm_name is not None:
            scores[self.lm_name] = float(arcs["lm_cost"].sum())
        if hotwords is not None:
            scores[HOTWORDS] = float(arcs["hotword_cost"].sum())
        scores[WORDS] = len(words)
        cost = all_weights[CTC] * float(graph.states[final_state]["cost"])
        other_costs = sum(all_weights[name] * score for name, score in scores.items())
        scores = {CTC: (cost - other_costs) / all_weights[CTC], **scores}
        times = tuple(map(tuple, _times(word_arcs, frame_shift).tolist()))
        return Hypothesis(tuple(words), cost, scores, times)

    def best_words(
        self, emissions: ArrayLike, weights: Weights | None = None, hotwords: Hotwords | None = None
    ) -> list[str]:
        """Return the words of `best_hypothesis`."""
        return list(self.best_hypothesis(emissions, weights, hotwords).words)

    def _search(
        self, emissions: ArrayLike, parameters: Records, hotwords: Hotwords | None
    ) -> tuple[WordGraph, int]:
        """Run the kernel, and return its word graph and final state."""
        log_probs = to_log_probabilities(emissions, self.labels)
        if self.settings.max_label_cost < math.inf:
            is_unlikely = log_probs < -self.settings.max_label_cost
            is_unlikely[np.arange(len(log_probs)), log_probs.argmax(axis=1)] = False
            np.putmask(log_probs, is_unlikely, -np.inf)
        hotwords = hotwords or _no_hotwords()
        lexicon = self._lexicon
        if not self.settings.score_boundaries:
            lexicon = lexicon._replace(start_state=EMPTY_STATE, end_word=NONE)
        if self._context:
            lexicon = lexicon._replace(start_state=state_after(lexicon, self._context))
        models = Models(self._label_table, lexicon, hotwords.automaton, hotwords.spellings)
        max_labels = min(self.settings.max_labels, self.labels.columns)
        return run_search(log_probs, models, parameters, max_labels)

    def _parameters(self, weights: Weights, lattice_beam: float | None) -> Records:
        """Return the kernel's `PARAMETERS` record."""
        for name, weight in weights.items():
            if not math.isfinite(weight):
                raise InputError(f"the weight of {name} must be a finite number, not {weight}")
        if weights[CTC] <= 0:
            raise InputError(f"the weight of {CTC} must be above 0, not {weights[CTC]}")
        settings = self.settings
        is_unspaced = self.labels.is_unspaced
        lm_weight = 0.0 if self.lm_name is None else weights[self.lm_name] / weights[CTC]
        beam = settings.beam
        if beam is None:
            beam = defaults.CTC_BEAM + defaults.CTC_BEAM_PER_LM_WEIGHT * abs(lm_weight)
        values = {
            "lm_weight": lm_weight,
            "hotword_weight": weights.get(HOTWORDS, 0.0) / weights[CTC],
            "word_penalty": weights[WORDS] / weights[CTC],
            "oov_cost": 0.0 if is_unspaced else settings.oov_cost,
            "oov_letter_cost": settings.oov_letter_cost + (settings.oov_cost if is_unspaced else 0),
            "beam": beam,
            "lattice_beam": beam if lattice_beam is None else lattice_beam,
            "max_active": settings.max_active,
            "max_incoming_arcs": settings.max_incoming_arcs,
        }
        return np.array([tuple(values[name] for name in PARAMETERS.names or ())], PARAMETERS)

    def _named_costs(self, pruned: PrunedGraph, weights: Weights) -> dict[str, Floats]:
        """Split the arcs' weighted costs into their scores. What the others leave is `ctc`."""
        costs = {}
        if self.lm_name is not None:
            costs[self.lm_name] = pruned.arcs["lm_cost"].copy()
        if HOTWORDS in weights:
            costs[HOTWORDS] = pruned.arcs["hotword_cost"].astype(np.float64)
        others = weights[WORDS] * (pruned.arcs["spelling"] != EMPTY)
        for name, cost in costs.items():
            others += weights[name] * cost
        return {CTC: pruned.costs - others / weights[CTC], **costs}


def _times(arcs: Records, frame_shift: float) -> Floats:
    """Return [arcs, 2], the start and end of each of the word graph's arcs in seconds."""
    frames = np.stack([arcs["start_frame"], arcs["end_frame"]], axis=1)
    return (frame_shift * frames).round(6)


def guiding_ngram(scorer: Scorer) -> NgramModel | None:
    """Return a scorer's n-gram model if it can guide the CTC search, and otherwise None.

    It can if it is over plain words. Any other model, such as a neural one or an n-gram model over
    units or normalised words, must rescore the search's lattice instead.
    """
    if isinstance(scorer, NgramScorer) and scorer.encoding.is_plain:
        return scorer.model
    return None


@cache
def _no_hotwords() -> Hotwords:
    """Return an empty list of hotwords, so that the kernel is compiled for one type only."""
    return Hotwords([])

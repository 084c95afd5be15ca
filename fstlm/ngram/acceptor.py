"""An n-gram model as a back-off acceptor, the G.fst that Kaldi's `arpa2fst` makes."""

import logging
import re
from collections.abc import Sequence
from itertools import compress, pairwise

import numpy as np
import pynini

from fstlm.errors import InputError
from fstlm.lattice.arrays import Flags, Ints, concat_ranges, offsets
from fstlm.lattice.fst import ArcTable
from fstlm.lattice.symbols import EPSILONS, Symbols
from fstlm.ngram.lookup import LN_10
from fstlm.ngram.model import NgramModel
from fstlm.ngram.trie import EMPTY_STATE, Numbers
from fstlm.ngram.vocabulary import END_WORD, START_WORD, UNKNOWN_WORDS, UNLISTED

log = logging.getLogger(__name__)

BACK_OFF_SYMBOL = "#0"
DISAMBIGUATION_SYMBOL = re.compile(r"#\d+")
UNREAD_SYMBOLS = EPSILONS | {START_WORD, END_WORD, BACK_OFF_SYMBOL}  # no word arc has these
MAX_LABEL = 2**31 - 1


def compile_acceptor(model: NgramModel, symbols: Symbols) -> pynini.Fst:
    """Build the acceptor, sorted by input label and with no symbol tables.

    A state is a history. The start state follows `<s>`, and the costs of `</s>` are final weights.
    A back-off arc writes epsilon, and reads `#0` if the table has it, or else epsilon. There is a
    warning for the model's words that the table lacks, whose n-grams are dropped, and for the
    table's words that the model lacks, which have no arcs.

    Raises:
        InputError: if the model is a KenLM probing binary, the table has none of its words, or a
            label is too large for OpenFst.
    """
    if max(symbols, default=0) > MAX_LABEL:
        raise InputError(f"the label {max(symbols)} is beyond OpenFst's limit of {MAX_LABEL}")
    model = model.with_own_tables()
    trie = model.tables.trie
    labels, label_counts = _labels_by_word(model, symbols)
    parents = trie.parents(model.counts)
    is_reachable = _reachable_nodes(model, parents, label_counts > 0)

    inner = len(trie.back_offs)
    is_state = np.zeros(len(parents), np.bool_)
    is_state[:inner] = is_reachable[:inner] & (
        (np.diff(trie.first_child) > 0) | (trie.back_offs != 0)
    )
    state_of = np.cumsum(is_state) - 1
    state_after = np.where(is_state, state_of, state_of[trie.links])

    ngrams = 1 + np.flatnonzero(is_reachable[parents[1:]])
    words = trie.words[ngrams]
    finals = np.full(state_of[-1] + 1, np.inf)
    ends = ngrams[words == model.end_id]
    finals[state_of[parents[ends]]] = -LN_10 * trie.log_probs[ends]

    # An n-gram has an arc for each label of its last word. The back-off arcs follow.
    word_labels = labels[concat_ranges(offsets(label_counts)[words], label_counts[words])]
    ngrams = ngrams.repeat(label_counts[words])
    histories = np.flatnonzero(is_state)[1:]
    back_off_label = min((k for k, name in symbols.items() if name == BACK_OFF_SYMBOL), default=0)
    source = state_of[np.r_[parents[ngrams], histories]]
    rows = np.argsort(source, kind="stable")
    table = ArcTable(
        start=int(state_of[model.start_state]),
        finals=finals,
        source=source[rows],
        target=np.r_[state_after[ngrams], state_of[trie.links[histories]]][rows],
        inputs=np.r_[word_labels, np.full(len(histories), back_off_label)][rows],
        outputs=np.r_[word_labels, np.zeros_like(histories)][rows],
        costs=-LN_10 * np.r_[trie.log_probs[ngrams], trie.back_offs[histories]][rows],
    )
    return table.to_fst().arcsort("ilabel")


def _labels_by_word(model: NgramModel, symbols: Symbols) -> tuple[Ints, Ints]:
    """Return the labels of the model's words in order of word ID, and how many each word has."""
    table = {label: word for label, word in symbols.items() if label and word not in UNREAD_SYMBOLS}
    names = list(table.values())
    word_ids = model.vocabulary.find(names)
    is_unknown_word = np.array([name in UNKNOWN_WORDS for name in names], np.bool_)
    word_ids[is_unknown_word & (word_ids == UNLISTED)] = model.unknown_id
    is_listed = word_ids != UNLISTED
    label_counts = np.bincount(word_ids[is_listed], minlength=model.vocabulary.size)

    is_ordinary = np.ones(len(label_counts), np.bool_)
    is_ordinary[[model.start_id, model.end_id, model.unknown_id]] = False
    if not label_counts[is_ordinary].any():
        raise InputError("the symbol table has none of the model's words; is it the right one?")
    if dropped := list(compress(model.words, is_ordinary & (label_counts == 0))):
        log.warning("the table lacks %s of the model, whose n-grams are dropped", _some(dropped))
    unlisted = [n for n in compress(names, ~is_listed) if not DISAMBIGUATION_SYMBOL.fullmatch(n)]
    if unlisted:
        log.warning(
            "the model lacks %s of the table, which the FST does not accept", _some(unlisted)
        )
    labels = np.fromiter(table, np.int64)[is_listed]
    return labels[np.argsort(word_ids[is_listed], kind="stable")], label_counts


def _some(words: Sequence[str]) -> str:
    """Count words and show the first, as in `5 words (a, b, c, ...)`."""
    shown = ", ".join([*words[:3], "..."] if len(words) > 3 else words)
    return f"{len(words):,} word{'s' * (len(words) > 1)} ({shown})"


def _reachable_nodes(model: NgramModel, parents: Numbers, has_label: Flags) -> Flags:
    """Return whether each node's words all have labels, apart from a first `<s>`."""
    is_reachable = has_label[model.tables.trie.words]
    is_reachable[[EMPTY_STATE, 1 + model.start_id]] = True
    for first, stop in pairwise(1 + offsets(np.array(model.counts))):
        is_reachable[first:stop] &= is_reachable[parents[first:stop]]
    return is_reachable

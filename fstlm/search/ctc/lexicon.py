"""The lexicon of the CTC search: a trie of an n-gram model's words, as the labels spell them."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats, Ints, offsets
from fstlm.lattice.words import normal_form
from fstlm.ngram import trie as ngram_trie
from fstlm.ngram.lookup import NgramTables, score_word
from fstlm.ngram.model import NgramModel
from fstlm.search.ctc.labels import CtcLabels
from fstlm.search.trie import NO_NODE, ROOT, Int32s, Trie, build_trie, find_child, minimum_below

# A model is taken to be in another alphabet if the words that the labels can spell have less than
# this share of its unigram probability.
MIN_SPELLABLE_SHARE = 0.5


class Lexicon(NamedTuple):
    """An n-gram model, with a trie of the UTF-8 bytes of its words.

    Attributes:
        trie: the spellings.
        look_ahead: [nodes], the lowest unigram cost of any word at or below each node.
        first_entry: [nodes + 1], where each node's words start in `words`. A node has several if
            they differ only in a case that the labels do not have.
        words: the model's word IDs.
        tables: the model. Its vocabulary is empty if the search has none.
        start_state: the model's state before the first word.
        end_word: the ID of `</s>`, or -1 if the end of a sentence is not scored.
        unknown_word: the ID of `<unk>`.
        unknown_cost: the unigram cost of `<unk>`, which the search's own OOV cost replaces.
    """

    trie: Trie
    look_ahead: Floats
    first_entry: Int32s
    words: Ints
    tables: NgramTables
    start_state: int
    end_word: int
    unknown_word: int
    unknown_cost: float


def empty_lexicon() -> Lexicon:
    """Return the lexicon of a search with no LM."""
    trie, no_words = build_trie([])
    no_model = NgramTables.of(0, ngram_trie.Trie.allocate([0]))
    return Lexicon(trie, np.zeros(1), np.zeros(2, np.int32), no_words, no_model, 0, -1, -1, 0.0)


def build_lexicon(
    labels: CtcLabels, model: NgramModel, vocabulary: Sequence[str] | None
) -> Lexicon:
    """Build the trie of the model's words that the labels can spell, in the labels' case.

    Args:
        labels: the CTC model's labels.
        model: the n-gram model.
        vocabulary: if given, only the model's words that are in this list, in any case, are known.

    Raises:
        InputError: if the labels cannot spell most of the words, or none of them is in the model.
    """
    words, word_ids = _known_words(model, vocabulary)
    unigram_costs = model.unigram_costs()
    spellings, indices = _spell(words, labels)
    _check_alphabet(labels, words, unigram_costs[word_ids], indices)

    order = sorted(range(len(spellings)), key=spellings.__getitem__)
    trie, nodes = build_trie([spellings[index] for index in order])
    entries = word_ids[indices[order]]
    look_ahead = minimum_below(trie, nodes, unigram_costs[entries], np.inf)
    first_entry = offsets(np.bincount(nodes, minlength=len(look_ahead)))
    return Lexicon(
        trie=trie,
        look_ahead=look_ahead,
        first_entry=first_entry.astype(np.int32),
        words=entries[np.argsort(nodes, kind="stable")],
        tables=model.tables,
        start_state=int(model.start_state),
        end_word=int(model.end_id),
        unknown_word=int(model.unknown_id),
        unknown_cost=float(unigram_costs[model.unknown_id]),
    )


def state_after(lexicon: Lexicon, words: Sequence[str]) -> int:
    """Return the model's state after a sentence's first words, as the labels spell them."""
    state = lexicon.start_state
    for word in words:
        _, state = score_word(lexicon.tables, state, _word_id(lexicon, word))
    return int(state)


def _word_id(lexicon: Lexicon, spelling: str) -> int:
    """Return the model's ID of the first word with this spelling, or else of `<unk>`."""
    node = ROOT
    for byte in spelling.encode(errors="replace"):
        node = find_child(lexicon.trie, node, byte)
        if node == NO_NODE:
            return lexicon.unknown_word
    first_entry, end_entry = lexicon.first_entry[node : node + 2]
    return int(lexicon.words[first_entry]) if first_entry < end_entry else lexicon.unknown_word


def _known_words(model: NgramModel, vocabulary: Sequence[str] | None) -> tuple[list[str], Ints]:
    """Return the words to put in the lexicon and their IDs, without `<s>`, `</s>` and `<unk>`."""
    if vocabulary is None:
        words = model.words
        word_ids = np.arange(len(words))
    else:
        words = [form for word in vocabulary for form in (word, *_other_cases(word))]
        word_ids, first_indices = np.unique(model.word_ids(words), return_index=True)
        words = [words[index] for index in first_indices.tolist()]
    is_word = ~np.isin(word_ids, [model.start_id, model.end_id, model.unknown_id])
    if not is_word.any():
        problem = "has no words" if vocabulary is None else "has none of the words in the list"
        raise InputError(f"the language model {problem}")
    return [words[index] for index in np.flatnonzero(is_word).tolist()], word_ids[is_word]


def _other_cases(word: str) -> tuple[str, str, str]:
    """Return a word in lower case, capitalised and in upper case."""
    return word.lower(), word.capitalize(), word.upper()


def _spell(words: list[str], labels: CtcLabels) -> tuple[list[bytes], Ints]:
    """Return every spelling that the labels can write, with the index of the word it stands for.

    If the labels have one case, a word is converted to it. If they have both, a word also gets its
    other cases, except those that are words themselves.
    """
    alphabet = labels.alphabet
    can_spell: Callable[[str], bool] = alphabet.issuperset
    if labels.has_byte_pieces:
        can_spell = str.isprintable
    forms = [normal_form(word) for word in words]
    indices = list(range(len(words)))

    upper_case = {letter for letter in alphabet if letter.isupper()}
    lower_case = {letter for letter in alphabet if letter.islower()}
    in_both_cases = {letter for letter in upper_case if letter.lower() in lower_case}
    if len(in_both_cases) > len(lower_case) / 4:  # more than a stray capital
        listed = set(forms)
        for index in range(len(words)):
            other_forms = sorted(set(_other_cases(forms[index])) - listed)
            forms += other_forms
            indices += [index] * len(other_forms)
    else:
        convert = str.upper if len(upper_case) > len(lower_case) else str.lower
        forms = [form if alphabet.issuperset(form) else convert(form) for form in forms]

    is_spellable = list(map(can_spell, forms))
    spellings = [form.encode() for form in compress(forms, is_spellable)]
    return spellings, np.array(indices)[is_spellable]


def _check_alphabet(labels: CtcLabels, words: list[str], costs: Floats, spellable: Ints) -> None:
    """Raise InputError unless the labels can spell most of the words, by unigram probability."""
    probabilities = np.exp(costs.min() - costs)
    unspellable = probabilities.copy()
    unspellable[spellable] = 0
    if unspellable.sum() <= (1 - MIN_SPELLABLE_SHARE) * probabilities.sum():
        return
    commonest = np.argsort(-unspellable)[: min(3, np.count_nonzero(unspellable))]
    examples = ", ".join(repr(words[index]) for index in commonest)
    letters = "".join(sorted(labels.alphabet))
    shown = letters if len(letters) <= 40 else letters[:40] + "…"
    raise InputError(
        f"the CTC labels cannot spell most of the language model's words, such as {examples}; they "
        f"have the letters {shown}. Use a model over words in the same alphabet"
    )

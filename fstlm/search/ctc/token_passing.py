"""The kernel of the CTC search: Viterbi token passing over a trie of spellings.

A token is an LM state, a hotword state, an unfinished word and the last label. Each frame takes
three steps, of which the first two may come in either order:

1. Every token takes the labels that start no new word: the blank, a repeat, or more letters.
2. If a likely label can start a word, the tokens' words are ended and scored by the LM. The tokens
   that result recombine, and then take those labels.
3. The new tokens are pruned.

Inside a word, pruning looks ahead by the lowest unigram cost below the trie's node. A word may
leave the trie, at a cost for each letter.
"""

from typing import NamedTuple

import numpy as np

from fstlm.lattice.arrays import Ints
from fstlm.ngram.lookup import score_word
from fstlm.search.ctc.emissions import LogProbabilities
from fstlm.search.ctc.label_table import SEPARATOR_BIT, LabelTable, LabelTexts, choose_candidates
from fstlm.search.ctc.labels import Boundary
from fstlm.search.ctc.lexicon import Lexicon
from fstlm.search.ctc.records import (
    BLANK,
    EMPTY,
    NONE,
    Record,
    Records,
    TokenSet,
    WordGraph,
    inner_kernel,
    mix_hash,
    search_kernel,
)
from fstlm.search.ctc.tokens import add_prepared, clear_tokens, prepare_token, prune_tokens
from fstlm.search.ctc.word_graph import add_word_arc
from fstlm.search.hotwords import OTHER_WORD, HotwordSpellings, PhraseAutomaton, match_word
from fstlm.search.trie import NO_NODE, ROOT, Trie, find_child

NEVER = int(Boundary.NEVER)
OPTIONAL = int(Boundary.OPTIONAL)
ALWAYS = int(Boundary.ALWAYS)

# A partly matched hotword is given at most this share of the beam as a bonus in advance. With more,
# a near miss would push the right words out of the beam before it had to pay the bonus back.
MAX_ADVANCE_BONUS = 0.5


class Models(NamedTuple):
    """Everything that the kernel only reads, apart from the emissions."""

    labels: LabelTable
    lexicon: Lexicon
    phrases: PhraseAutomaton
    hotwords: HotwordSpellings


class Workspace(NamedTuple):
    """Everything that the kernel writes.

    Attributes:
        active: the tokens that survived the last frame. Their hash table is not used.
        ended: copies of them whose word has just ended.
        expanded: the tokens after the current frame, before pruning.
        graph: the finished words.
        candidates: `CANDIDATE` records, the labels to try in the current frame.
        histogram: scratch space for pruning.
    """

    active: TokenSet
    ended: TokenSet
    expanded: TokenSet
    graph: WordGraph
    candidates: Records
    histogram: Ints


@search_kernel
def pass_tokens(
    log_probs: LogProbabilities,
    first_frame: int,
    models: Models,
    workspace: Workspace,
    parameter_array: Records,
) -> int:
    """Run the search from `first_frame`, and after the last frame end the sentence.

    Returns:
        The frame at which a buffer was full, which must be run again with a larger one. If the
        search finished, the result is the number of frames plus 1, and the one active token points
        to the graph's final state.
    """
    parameters = parameter_array[0]
    active, ended, expanded, graph, candidates, histogram = workspace
    for frame in range(first_frame, len(log_probs) + 1):
        is_end = frame == len(log_probs)
        beam = parameters.beam if is_end else active.usage[0].beam
        count = 0
        if not is_end:
            count = choose_candidates(log_probs[frame], models.labels, beam, candidates)
        start_cost = 0.0 if is_end else _lowest_start_cost(candidates, count, models.labels)
        clear_tokens(expanded, np.inf, beam)

        # The step that takes the best label goes first, so that the cutoff is tight from the start.
        ending_step = 0 if is_end or start_cost == candidates[0].cost else 1
        for step in range(2):
            parents = active
            if step == ending_step:
                if start_cost == np.inf:
                    continue
                clear_tokens(ended, expanded.usage[0].cutoff - start_cost, beam)
                _end_words(is_end, models, workspace, parameters)
                parents = ended
            _expand(parents, frame, count, models, workspace, parameters)
        if is_end:
            _end_sentences(models.lexicon, workspace, parameters)

        if graph.usage[0].links + expanded.usage[0].size > len(graph.links):
            graph.usage[0].is_full = True
        if graph.usage[0].is_full or ended.usage[0].is_full or expanded.usage[0].is_full:
            return frame
        prune_tokens(expanded, active, graph, histogram, parameters)
    return len(log_probs) + 1


@inner_kernel
def _lowest_start_cost(candidates: Records, count: int, table: LabelTable) -> float:
    """Return the cost of the best candidate that can follow the end of a word, or infinity."""
    for index in range(count):
        label = candidates[index].label
        if label != BLANK and table.labels[label].before != NEVER:
            return candidates[index].cost
    return np.inf


@inner_kernel
def _expand(
    parents: TokenSet,
    frame: int,
    count: int,
    models: Models,
    workspace: Workspace,
    parameters: Record,
) -> None:
    """Extend each parent by the first `count` candidates, where the beam and boundaries allow."""
    expanded = workspace.expanded
    for parent_index in range(parents.usage[0].size):
        parent = parents.tokens[parent_index]
        has_just_ended = parent.spelling == EMPTY and parent.boundary == ALWAYS
        for index in range(count):
            label = workspace.candidates[index].label
            cost = workspace.candidates[index].cost
            max_cost = expanded.usage[0].cutoff - cost
            if parent.estimate > max_cost:
                break
            if label == BLANK or label == parent.label:
                if has_just_ended:  # the token that it was copied from takes these
                    continue
                token = prepare_token(expanded, parent, cost)
                if label != BLANK:
                    token.end_frame = frame + 1
                token.label = label
            elif _can_follow(parent, models.labels.labels[label], max_cost, models, parameters):
                token = prepare_token(expanded, parent, cost)
                if not _write_label(token, label, frame, models):
                    continue
                token.estimate = token.cost + _look_ahead(token, models, parameters)
            else:
                continue
            add_prepared(expanded, workspace.graph, parameters)


@inner_kernel
def _can_follow(
    token: Record, label: Record, max_cost: float, models: Models, parameters: Record
) -> bool:
    """Return whether a label can come next without ending a word, and is worth trying.

    It is not if it surely leaves both tries, and the OOV cost takes the token above `max_cost`.
    That is so for most labels, and this test is much quicker than trying them.
    """
    known_bits = SEPARATOR_BIT
    if token.lexicon_node != NO_NODE:
        known_bits |= models.lexicon.trie.child_bits[token.lexicon_node]
    if token.hotword_node != NO_NODE:
        known_bits |= models.hotwords.trie.child_bits[token.hotword_node]
    is_oov = (known_bits & label.first_bits) == 0
    if is_oov & (_cost_as_oov(token, label.letters, parameters) > max_cost):
        return False
    if token.spelling != EMPTY:
        return token.boundary != ALWAYS and label.before != ALWAYS
    return token.boundary != ALWAYS or label.before != NEVER


@inner_kernel
def _write_label(token: Record, label: int, frame: int, models: Models) -> bool:
    """Add a label's letters to a token's unfinished word, and return whether that is allowed.

    With no marks to show where words end, only the LM's words may be longer than one label.
    """
    table = models.labels
    is_unmarked = token.boundary == OPTIONAL and table.labels[label].before == OPTIONAL
    is_first = token.spelling == EMPTY
    token.label = label
    token.boundary = table.labels[label].after
    start = table.written.first_byte[label]
    end = table.written.first_byte[label + 1]
    if start == end:  # a separator
        return True
    if is_first:
        token.start_frame = frame
    token.end_frame = frame + 1
    token.letters += table.labels[label].letters
    token.is_unlinked = True
    for index in range(start, end):
        token.spelling = mix_hash(token.spelling, table.written.text[index])
    token.lexicon_node = _descend(models.lexicon.trie, token.lexicon_node, table.written, label)
    token.hotword_node = _descend(models.hotwords.trie, token.hotword_node, table.folded, label)
    return is_first or not is_unmarked or token.lexicon_node != NO_NODE


@inner_kernel
def _descend(trie: Trie, start_node: int, texts: LabelTexts, label: int) -> int:
    """Return the node that a label's text leads to from `start_node`, or NO_NODE."""
    node = int(np.int64(start_node))
    index = texts.first_byte[label]
    while node != NO_NODE and index < texts.first_byte[label + 1]:
        node = find_child(trie, node, texts.text[index])
        index += 1
    return node


@inner_kernel
def _look_ahead(token: Record, models: Models, parameters: Record) -> float:
    """Estimate the weighted costs of a token's unfinished or next word, and of its phrase."""
    hotword_cost = models.phrases.partial_costs[token.phrase_state]
    if token.lexicon_node == NO_NODE:
        lm_cost = _oov_cost(token.letters, parameters)
    else:
        lm_cost = models.lexicon.look_ahead[token.lexicon_node]
    word_cost = parameters.lm_weight * lm_cost + parameters.word_penalty
    if token.hotword_node != NO_NODE:
        letter_cost = -1.0
        if token.phrase_state == ROOT:
            letter_cost = models.hotwords.letter_costs[token.hotword_node]
        hotword_cost += token.letters * letter_cost
    max_bonus = MAX_ADVANCE_BONUS * parameters.beam
    return word_cost + max(parameters.hotword_weight * hotword_cost, -max_bonus)


@inner_kernel
def _oov_cost(letters: int, parameters: Record) -> float:
    """Return the unigram cost of a word that the LM does not know."""
    return parameters.oov_cost + parameters.oov_letter_cost * letters


@inner_kernel
def _cost_as_oov(token: Record, more_letters: int, parameters: Record) -> float:
    """Estimate a token's cost if its word gets more letters, and is no LM word and no hotword."""
    oov_cost = _oov_cost(token.letters + more_letters, parameters)
    return token.cost + parameters.lm_weight * oov_cost + parameters.word_penalty


@inner_kernel
def _end_words(is_end: bool, models: Models, workspace: Workspace, parameters: Record) -> None:
    """Fill `workspace.ended` from the active tokens. At the end of the input, every word ends."""
    lexicon = models.lexicon
    active = workspace.active
    ended = workspace.ended
    for index in range(active.usage[0].size):
        token = active.tokens[index]
        can_end = is_end or (token.spelling != EMPTY and token.boundary != NEVER)
        if not can_end or token.estimate > ended.usage[0].cutoff:
            continue
        first_entry = 0
        entry_count = 0
        if token.lexicon_node != NO_NODE:
            first_entry = lexicon.first_entry[token.lexicon_node]
            entry_count = lexicon.first_entry[token.lexicon_node + 1] - first_entry
        is_oov = not entry_count and token.hotword_node == NO_NODE
        if is_oov and _cost_as_oov(token, 0, parameters) > ended.usage[0].cutoff and not is_end:
            continue  # as most of these would be pruned, this saves asking the LM
        for entry in range(max(entry_count, 1)):
            word = lexicon.words[first_entry + entry] if entry_count else lexicon.unknown_word
            successor = prepare_token(ended, token, 0.0)
            if token.spelling != EMPTY:
                _end_word(successor, word, models, workspace.graph, parameters)
            add_prepared(ended, workspace.graph, parameters)


@inner_kernel
def _end_word(
    token: Record, word: int, models: Models, graph: WordGraph, parameters: Record
) -> None:
    """Score a token's unfinished word as the LM's `word`, and add its arc to the graph."""
    lexicon = models.lexicon
    lm_cost = 0.0
    if lexicon.tables.vocabulary_size:
        lm_cost, token.lm_state = score_word(lexicon.tables, token.lm_state, word)
        if word == lexicon.unknown_word:
            lm_cost += _oov_cost(token.letters, parameters) - lexicon.unknown_cost

    hotword = OTHER_WORD
    if token.hotword_node != NO_NODE:
        hotword = models.hotwords.words[token.hotword_node]
    hotword_cost = 0.0
    if hotword != OTHER_WORD or token.phrase_state != ROOT:
        phrase_state = int(np.int64(token.phrase_state))  # one type, so one compilation
        hotword_cost, token.phrase_state = match_word(models.phrases, phrase_state, hotword)

    token.cost += parameters.lm_weight * lm_cost + parameters.word_penalty
    token.cost += parameters.hotword_weight * hotword_cost
    token.state = add_word_arc(graph, token, word, lm_cost, hotword_cost)

    token.spelling = EMPTY
    token.letters = 0
    token.link = NONE
    token.lexicon_node = ROOT
    token.hotword_node = ROOT
    token.boundary = ALWAYS
    if token.label != BLANK and models.labels.labels[token.label].before == NEVER:
        token.label = BLANK  # it cannot come next anyway, so more tokens can recombine
    token.estimate = token.cost + _look_ahead(token, models, parameters)


@inner_kernel
def _end_sentences(lexicon: Lexicon, workspace: Workspace, parameters: Record) -> None:
    """Give each ended token a closing arc with the cost of `</s>`, and recombine them all."""
    ended = workspace.ended
    for index in range(ended.usage[0].size):
        parent = ended.tokens[index]
        lm_cost = 0.0
        if lexicon.end_word != NONE:
            lm_cost, _ = score_word(lexicon.tables, parent.lm_state, lexicon.end_word)
        token = prepare_token(workspace.expanded, parent, parameters.lm_weight * lm_cost)
        token.start_frame = token.end_frame  # the closing arc takes no time
        token.state = add_word_arc(workspace.graph, token, lexicon.end_word, lm_cost, 0.0)
        token.estimate = token.cost
        token.lm_state = 0
        token.phrase_state = ROOT
        token.label = BLANK
        token.boundary = ALWAYS
        add_prepared(workspace.expanded, workspace.graph, parameters)

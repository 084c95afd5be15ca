"""Letter-to-phone alignment of a lexicon, for training a G2P model.

A *graphone* is one letter paired with a *chunk* of zero, one or two phones.
"""

from collections.abc import Sequence

import numpy as np

from fstlm.lattice.arrays import Floats, Ints, offsets
from fstlm.lattice.kernel import kernel

MAX_PHONES = 2  # in one chunk
EM_ITERATIONS = 10

Entry = tuple[str, Sequence[str]]  # a word and its phones
Graphone = tuple[str, tuple[str, ...]]


def align(entries: Sequence[Entry]) -> list[list[Graphone]]:
    """Split each entry into its most likely graphones, after estimating P(chunk | letter) by EM.

    An entry with more than `MAX_PHONES` phones per letter is left out.
    """
    entries = [(word, phones) for word, phones in entries if len(phones) <= MAX_PHONES * len(word)]
    letter_ids: dict[str, int] = {}
    all_letters = "".join(word for word, _ in entries)
    letters = np.array([letter_ids.setdefault(letter, len(letter_ids)) for letter in all_letters])
    letter_offsets = offsets(np.array([len(word) for word, _ in entries], np.int64))
    chunk_phones, chunks = _index_chunks(entries)
    chunk_offsets = offsets(np.array([len(phones) + 1 for _, phones in entries], np.int64))
    lexicon = letters, letter_offsets, chunks, chunk_offsets

    probabilities = np.ones((len(letter_ids), len(chunk_phones)))
    for _ in range(EM_ITERATIONS):
        counts = _expected_counts(*lexicon, probabilities) + 1e-9
        probabilities = counts / counts.sum(axis=1, keepdims=True)

    # Whole numbers add exactly, so a tie, as between the letters of `ll`, always goes the same way.
    log_probabilities = np.round(1024 * np.log(probabilities))
    best_chunks = iter(_best_chunks(*lexicon, log_probabilities).tolist())
    return [[(letter, chunk_phones[next(best_chunks)]) for letter in word] for word, _ in entries]


def _index_chunks(entries: Sequence[Entry]) -> tuple[list[tuple[str, ...]], Ints]:
    """Give an ID to every chunk of phones in a lexicon.

    Returns:
        The phones of each chunk ID, and a table, [positions, MAX_PHONES + 1], of the chunk of each
        length that ends at each position. A pronunciation of n phones has n + 1 positions.
    """
    chunk_ids: dict[tuple[str, ...], int] = {}
    table = []
    for _, phones in entries:
        for position in range(len(phones) + 1):
            for length in range(MAX_PHONES + 1):
                chunk = tuple(phones[max(position - length, 0) : position])
                table.append(chunk_ids.setdefault(chunk, len(chunk_ids)))
    return list(chunk_ids), np.array(table).reshape(-1, MAX_PHONES + 1)


@kernel
def _expected_counts(
    letters: Ints, letter_offsets: Ints, chunks: Ints, chunk_offsets: Ints, probabilities: Floats
) -> Floats:
    """Run the E-step, by forward-backward on each entry's grid of letters and phone positions.

    Args:
        letters: the letter IDs of all words, end to end.
        letter_offsets: [entries + 1], where each word starts in `letters`.
        chunks: the table from `_index_chunks`.
        chunk_offsets: [entries + 1], where each pronunciation starts in `chunks`.
        probabilities: [letter IDs, chunk IDs], P(chunk | letter).

    Returns:
        The expected count of each graphone, [letter IDs, chunk IDs].
    """
    counts = np.zeros_like(probabilities)
    for entry in range(len(letter_offsets) - 1):
        word = letters[letter_offsets[entry] : letter_offsets[entry + 1]]
        chunk_at = chunks[chunk_offsets[entry] : chunk_offsets[entry + 1]]
        positions = len(chunk_at)
        forward, backward = np.zeros((2, len(word) + 1, positions))

        forward[0, 0] = 1
        for index, letter in enumerate(word):
            for position in range(positions):
                for length in range(min(position, MAX_PHONES) + 1):
                    probability = probabilities[letter, chunk_at[position, length]]
                    forward[index + 1, position] += forward[index, position - length] * probability

        # Starting from 1 / P(entry) makes each product of forward and backward a posterior.
        backward[-1, -1] = 1 / max(forward[-1, -1], 1e-200)
        for index in range(len(word) - 1, -1, -1):
            letter = word[index]
            for position in range(positions):
                for length in range(min(position, MAX_PHONES) + 1):
                    chunk = chunk_at[position, length]
                    remainder = probabilities[letter, chunk] * backward[index + 1, position]
                    backward[index, position - length] += remainder
                    counts[letter, chunk] += forward[index, position - length] * remainder
    return counts


@kernel
def _best_chunks(
    letters: Ints,
    letter_offsets: Ints,
    chunks: Ints,
    chunk_offsets: Ints,
    log_probabilities: Floats,
) -> Ints:
    """Return each letter's chunk ID in the Viterbi alignment.

    `_expected_counts` describes the arguments.
    """
    best_chunks = np.zeros_like(letters)
    for entry in range(len(letter_offsets) - 1):
        word = letters[letter_offsets[entry] : letter_offsets[entry + 1]]
        chunk_at = chunks[chunk_offsets[entry] : chunk_offsets[entry + 1]]
        positions = len(chunk_at)
        best_scores = np.full((len(word) + 1, positions), -np.inf)
        best_lengths = np.zeros(best_scores.shape, np.int64)

        best_scores[0, 0] = 0
        for index, letter in enumerate(word):
            for position in range(positions):
                for length in range(min(position, MAX_PHONES) + 1):
                    chunk = chunk_at[position, length]
                    score = best_scores[index, position - length] + log_probabilities[letter, chunk]
                    if score > best_scores[index + 1, position]:
                        best_scores[index + 1, position] = score
                        best_lengths[index + 1, position] = length

        position = positions - 1
        for index in range(len(word) - 1, -1, -1):
            length = best_lengths[index + 1, position]
            best_chunks[letter_offsets[entry] + index] = chunk_at[position, length]
            position -= length
    return best_chunks

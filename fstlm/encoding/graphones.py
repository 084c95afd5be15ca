"""Aligning a lexicon's letters with its phones. A *graphone* is a letter and up to two phones."""

from collections.abc import Sequence

import numpy as np

from fstlm.lattice.arrays import Floats, Ints, offsets
from fstlm.lattice.kernel import kernel

MAX_PHONES = 2
ROUNDS = 10

Entry = tuple[str, Sequence[str]]
Graphone = tuple[str, tuple[str, ...]]


def align(entries: Sequence[Entry]) -> list[list[Graphone]]:
    """Each entry's likeliest graphones, by EM on P(phones | letter).

    An entry with too many phones for its letters is left out.
    """
    entries = [(word, p) for word, p in entries if len(p) <= MAX_PHONES * len(word)]
    alphabet, runs = dict[str, int](), dict[tuple[str, ...], int]()
    letters = np.array([alphabet.setdefault(c, len(alphabet)) for word, _ in entries for c in word])
    # For each place in a pronunciation, the runs of 0, 1 and 2 phones that end there.
    endings = np.array(
        [
            runs.setdefault(tuple(phones[max(place - length, 0) : place]), len(runs))
            for _, phones in entries
            for place in range(len(phones) + 1)
            for length in range(MAX_PHONES + 1)
        ]
    ).reshape(-1, MAX_PHONES + 1)
    words = offsets(np.array([len(word) for word, _ in entries], np.int64))
    sounds = offsets(np.array([len(phones) + 1 for _, phones in entries], np.int64))

    chances = np.ones((len(alphabet), len(runs)))
    for _ in range(ROUNDS):
        counts = _expected_counts(letters, words, endings, sounds, chances) + 1e-9
        chances = counts / counts.sum(axis=1, keepdims=True)
    # Whole numbers add exactly, so that a tie, as in `ll`, always goes the same way.
    chosen = _best_runs(letters, words, endings, sounds, np.round(1024 * np.log(chances)))
    said = map(list(runs).__getitem__, chosen.tolist())
    return [[(letter, next(said)) for letter in word] for word, _ in entries]


@kernel
def _expected_counts(
    letters: Ints, words: Ints, endings: Ints, sounds: Ints, chances: Floats
) -> Floats:
    """[letters, runs], by the forward-backward algorithm on each entry's grid."""
    counts = np.zeros_like(chances)
    for entry in range(len(words) - 1):
        word = letters[words[entry] : words[entry + 1]]
        runs = endings[sounds[entry] : sounds[entry + 1]]
        forward, backward = np.zeros((2, len(word) + 1, len(runs)))
        forward[0, 0] = 1
        for at, letter in enumerate(word):
            for place in range(len(runs)):
                for length in range(min(place, MAX_PHONES) + 1):
                    chance = chances[letter, runs[place, length]]
                    forward[at + 1, place] += forward[at, place - length] * chance
        backward[-1, -1] = 1 / max(forward[-1, -1], 1e-200)
        for at in range(len(word) - 1, -1, -1):
            for place in range(len(runs)):
                for length in range(min(place, MAX_PHONES) + 1):
                    run = runs[place, length]
                    onward = chances[word[at], run] * backward[at + 1, place]
                    backward[at, place - length] += onward
                    counts[word[at], run] += forward[at, place - length] * onward
    return counts


@kernel
def _best_runs(letters: Ints, words: Ints, endings: Ints, sounds: Ints, logs: Floats) -> Ints:
    """Each letter's run of phones, by Viterbi's algorithm."""
    chosen = np.zeros_like(letters)
    for entry in range(len(words) - 1):
        word = letters[words[entry] : words[entry + 1]]
        runs = endings[sounds[entry] : sounds[entry + 1]]
        best = np.full((len(word) + 1, len(runs)), -np.inf)
        lengths = np.zeros(best.shape, np.int64)
        best[0, 0] = 0
        for at, letter in enumerate(word):
            for place in range(len(runs)):
                for length in range(min(place, MAX_PHONES) + 1):
                    total = best[at, place - length] + logs[letter, runs[place, length]]
                    if total > best[at + 1, place]:
                        best[at + 1, place], lengths[at + 1, place] = total, length
        place = len(runs) - 1
        for at in range(len(word), 0, -1):
            chosen[words[entry] + at - 1] = runs[place, lengths[at, place]]
            place -= lengths[at, place]
    return chosen

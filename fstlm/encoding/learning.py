"""Learning an encoding from text."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from pathlib import Path

from fstlm.encoding.bpe import Merges, learn_bpe, learn_bpe_unk
from fstlm.encoding.encoding import Encoding, Fit
from fstlm.encoding.foreign import Codes, Pieces, read_vocabulary
from fstlm.encoding.huffman import learn_huffman
from fstlm.encoding.normalisation import Normaliser
from fstlm.encoding.table import SpellingTable, learn_unk
from fstlm.encoding.text import read_sentences
from fstlm.encoding.units import SPECIAL_UNITS
from fstlm.errors import InputError
from fstlm.files import PathLike, Paths, as_list

Learner = Callable[..., Merges | SpellingTable | Codes | Pieces]

# Each encoding's learner, with the settings it takes and their defaults.
LEARNERS: dict[str, tuple[Learner, dict[str, int]]] = {
    "unk": (learn_unk, {"size": 10_000}),
    "huffman": (learn_huffman, {"size": 500, "keep": 10_000}),
    "bpe": (learn_bpe, {"size": 4000}),
    "char": (lambda counts: Merges([]), {}),
    "bpe-unk": (learn_bpe_unk, {"size": 4000, "keep": 10_000}),
}


def learn(
    texts: Paths,
    encoding: PathLike = "bpe",
    *,
    size: int | None = None,
    keep: int | None = None,
    normalise: str = "fold",
) -> Encoding:
    """Learn an encoding from files with one tokenised sentence a line.

    Args:
        encoding: `unk`, `huffman`, `bpe`, `char` or `bpe-unk`; or another tool's file. BPE codes
            gain a unit for each of the text's characters.
        size: how many merges, pseudo-words or, for `unk`, words to learn.
        keep: how many frequent words `huffman` keeps whole and `bpe-unk` spells.
        normalise: `none`, `fold` or `thesis`.
    """
    kind, learner, defaults = _learner(encoding)
    given = {name: n for name, n in {"size": size, "keep": keep}.items() if n is not None}
    for name, number in given.items():
        if name not in defaults:
            raise InputError(f"the {kind} encoding has no use for --{name}")
        if number < 0:
            raise InputError(f"--{name} must not be negative")

    normaliser = Normaliser.load(normalise)
    texts = as_list(texts)
    words = Counter(chain.from_iterable(read_sentences(texts)))
    if not words:
        raise InputError(f"{', '.join(map(str, texts))}: no words to learn from")
    normalised = list(zip(normaliser.tokens(list(words)), words.values(), strict=True))
    counts: Counter[str] = Counter()
    for tokens, count in normalised:
        for token in tokens:
            counts[token] += count

    speller = learner(counts, **defaults | given)
    units = speller.units() if isinstance(speller, SpellingTable) else speller.units(counts)
    learned = Encoding(kind, [*SPECIAL_UNITS, *units], normaliser, speller, Fit())
    fit = Fit.of((learned.encode_tokens(tokens), count) for tokens, count in normalised)
    return replace(learned, fit=fit)


def _learner(encoding: PathLike) -> tuple[str, Learner, dict[str, int]]:
    if isinstance(encoding, str) and encoding in LEARNERS:
        return encoding, *LEARNERS[encoding]
    if not Path(encoding).is_file():
        raise InputError(
            f"no encoding is called {encoding!r}; choose {', '.join(LEARNERS)}, or a file"
        )
    kind, speller = read_vocabulary(encoding)
    return kind, lambda counts: speller, {}

"""Learning an encoding from text."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from fstlm.encoding import bpe, clusters, huffman
from fstlm.encoding.encoding import Encoding, EncodingStats
from fstlm.encoding.external import read_vocabulary
from fstlm.encoding.normalisation import Normaliser
from fstlm.encoding.table import learn_unk
from fstlm.encoding.text import read_sentences
from fstlm.encoding.units import SPECIAL_UNITS, Speller
from fstlm.errors import InputError
from fstlm.files import PathLike, Paths, as_list
from fstlm.training.encoding_inputs import open_grammar, open_lexicon, open_table, open_vectors


class Learner(NamedTuple):
    """A function of the tokens' counts, the sizes that it takes, and how to open its `using`."""

    learn: Callable[..., Speller]
    sizes: Mapping[str, int] = {}
    open: Callable[[PathLike, Normaliser], object] | None = None


def _as_given(counts: Counter[str], using: Speller) -> Speller:
    return using


MERGES, CODES = {"size": 4000, "keep": 0}, {"size": 500, "keep": 10_000}
LEARNERS = {
    "bpe": Learner(bpe.learn_bpe, MERGES),
    "bpe-poisson": Learner(partial(bpe.learn_bpe, prior=bpe.poisson), MERGES),
    "bpe-geometric": Learner(partial(bpe.learn_bpe, prior=bpe.geometric), MERGES),
    "bpe-unk": Learner(bpe.learn_bpe_unk, {"size": 4000, "keep": 10_000}),
    "char": Learner(lambda counts: bpe.Merges([])),
    "unk": Learner(learn_unk, {"size": 10_000}),
    "huffman": Learner(huffman.learn_repeat_symbol, CODES),
    "huffman-repeat-all": Learner(huffman.learn_repeat_all, CODES),
    "huffman-no-repeats": Learner(huffman.learn_no_repeats, CODES),
    "top-down": Learner(partial(clusters.learn_clusters, clusters.top_down), CODES, open_vectors),
    "bottom-up": Learner(partial(clusters.learn_clusters, clusters.bottom_up), CODES, open_vectors),
    "phonemes": Learner(_as_given, open=open_lexicon),
    "table": Learner(_as_given, open=open_table),
    "transducer": Learner(_as_given, open=open_grammar),
}


def learn(
    texts: Paths,
    encoding: PathLike = "bpe",
    *,
    size: int | None = None,
    keep: int | None = None,
    normalise: str = "fold",
    using: PathLike | None = None,
) -> Encoding:
    """Learn an encoding from files with one tokenised sentence a line.

    Args:
        encoding: a kind that `docs/encodings.md` lists, such as `bpe`; or another tool's file. BPE
            codes gain a unit for each of the text's characters.
        size: how many merges, pseudo-words or, for `unk`, words to learn.
        keep: how many frequent words stay whole; for `bpe-unk`, how many are spelled.
        normalise: `none`, `fold` or `thesis`.
        using: the lexicon, table, transducer or vectors, for a kind that is made from one.
    """
    kind, learner = _learner(encoding)
    given: dict[str, Any] = {n: x for n, x in {"size": size, "keep": keep}.items() if x is not None}
    for name, number in given.items():
        if name not in learner.sizes:
            raise InputError(f"the {kind} encoding has no use for --{name}")
        if number < 0:
            raise InputError(f"--{name} must not be negative")
    if bool(using) != bool(learner.open):
        raise InputError(f"the {kind} encoding {'has no use for' if using else 'needs'} --using")

    normaliser = Normaliser.load(normalise)
    if using and learner.open:
        given["using"] = learner.open(using, normaliser)
    texts = as_list(texts)
    words = Counter(chain.from_iterable(read_sentences(texts)))
    if not words:
        raise InputError(f"{', '.join(map(str, texts))}: no words to learn from")
    normalised = list(zip(normaliser.tokens(list(words)), words.values(), strict=True))
    counts: Counter[str] = Counter()
    for tokens, count in normalised:
        for token in tokens:
            counts[token] += count

    speller = learner.learn(counts, **{**learner.sizes, **given})
    learned = Encoding(
        kind, [*SPECIAL_UNITS, *speller.units(counts)], normaliser, speller, EncodingStats()
    )
    fit = EncodingStats.of((learned.encode_tokens(tokens), count) for tokens, count in normalised)
    return replace(learned, fit=fit)


def _learner(encoding: PathLike) -> tuple[str, Learner]:
    if isinstance(encoding, str) and encoding in LEARNERS:
        return encoding, LEARNERS[encoding]
    if not Path(encoding).is_file():
        raise InputError(
            f"no encoding is called {encoding!r}; choose {', '.join(LEARNERS)}, or a file"
        )
    kind, speller = read_vocabulary(encoding)
    return kind, Learner(lambda counts: speller)

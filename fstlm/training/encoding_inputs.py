"""The files that some encodings are made from, besides the text: what `--using` names."""

import logging
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from fstlm.encoding.clusters import Vectors
from fstlm.encoding.grammar import Grammar
from fstlm.encoding.lexicon import Lexicon, Phonemes
from fstlm.encoding.normalisation import WORDS_PER_COMPOSITION, Normaliser
from fstlm.errors import InputError, error_context
from fstlm.files import PathLike
from fstlm.formats.lexicons import read_pronunciations, read_table, read_vectors
from fstlm.formats.reading import read_lattices
from fstlm.lattice.arrays import Floats
from fstlm.lattice.fst import ArcTable
from fstlm.scorers.model import Model

log = logging.getLogger(__name__)


def open_table(path: PathLike, normaliser: Normaliser) -> Lexicon:
    return Lexicon.from_rows(_by_token(path, read_table(path), normaliser))


def open_lexicon(path: PathLike, normaliser: Normaliser) -> Phonemes:
    return Phonemes.from_rows(_by_token(path, read_pronunciations(path), normaliser))


def open_grammar(path: PathLike, normaliser: Normaliser) -> Grammar:
    table = ArcTable.from_lattice(next(read_lattices(path, format="fst")))
    with error_context(path):
        if not len(table.source):
            raise InputError("spells no word")
        return Grammar(table)


def open_vectors(path: PathLike, normaliser: Normaliser) -> Vectors:
    """A model gives a token the mean of its units' embeddings."""

    def from_model(tokens: Sequence[str]) -> Floats:
        model = Model.load(path)
        embedding, spellings = model.parameters["embedding"], model.encoding.encode(tokens)
        return np.array([embedding[u].sum(axis=0, dtype=float) / (len(u) or 1) for u in spellings])

    def from_file(tokens: Sequence[str]) -> Floats:
        wanted, found, entries = set(tokens), dict[str, Floats](), read_vectors(path)
        while block := list(islice(entries, WORDS_PER_COMPOSITION)):
            words, vectors = zip(*block, strict=True)
            for normal, vector in zip(normaliser.tokens(words), vectors, strict=True):
                if (token := " ".join(normal)) in wanted:
                    found.setdefault(token, vector)
        if not found:
            raise InputError(f"{path}: has a vector for none of the text's rare words")
        if missing := len(wanted) - len(found):
            log.warning("%s: has no vector for %d of %d rare words", path, missing, len(wanted))
        none = np.zeros_like(next(iter(found.values())))
        return np.array([found.get(token, none) for token in tokens])

    if not Path(path).exists():
        raise InputError(f"{path}: there is no such file of vectors, or model")
    return from_model if Path(path).is_dir() else from_file


def _by_token(path: PathLike, rows: Sequence[list[str]], normaliser: Normaliser) -> list[list[str]]:
    """The rows with their words normalised. No token could match a word that this splits."""
    words = list(dict.fromkeys(row[0] for row in rows))
    pairs = zip(words, normaliser.tokens(words), strict=True)
    tokens = {word: own[0] for word, own in pairs if len(own) == 1}
    if not tokens:
        raise InputError(f"{path}: normalisation splits all its words; try --normalise none")
    split, joined = len(words) - len(tokens), len(tokens) - len({*tokens.values()})
    if split or joined:
        log.warning(
            "%s: normalisation splits %d of its words, which are left out, and makes %d the same "
            "as another, whose spellings they share; --normalise none would do neither",
            *(path, split, joined),
        )
    return [[tokens[word], *units] for word, *units in rows if word in tokens]

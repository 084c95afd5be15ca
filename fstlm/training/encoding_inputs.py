"""Opening the file that `--using` names: a table, lexicon, transducer or set of word vectors."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from fstlm.encoding.clusters import Vectors
from fstlm.encoding.grammar import Grammar
from fstlm.encoding.lexicon import Lexicon, Phonemes
from fstlm.encoding.normalisation import WORDS_PER_COMPOSITION, Normaliser
from fstlm.errors import InputError, error_context
from fstlm.files import PathLike
from fstlm.formats.lexicons import read_pronunciations, read_unit_table, read_vectors
from fstlm.formats.reading import read_lattices
from fstlm.lattice.arrays import Floats
from fstlm.lattice.fst import ArcTable
from fstlm.lattice.symbols import Symbols
from fstlm.lattice.words import normal_form
from fstlm.scorers.model import Model

log = logging.getLogger(__name__)


def open_table(path: PathLike, normaliser: Normaliser) -> Lexicon:
    """Read a table of words and their units, and normalise its words."""
    return Lexicon.from_rows(_normalise_rows(path, read_unit_table(path), normaliser))


def open_lexicon(path: PathLike, normaliser: Normaliser) -> Phonemes:
    """Read a pronunciation lexicon, and normalise its words."""
    return Phonemes.from_rows(_normalise_rows(path, read_pronunciations(path), normaliser))


def open_grammar(path: PathLike, normaliser: Normaliser) -> Grammar:
    """Read a binary FST that rewrites a token as its units. `normaliser` is unused."""
    transducer = next(read_lattices(path, format="fst"))
    inputs = transducer.tape
    if inputs:
        inputs = replace(inputs, symbols=_in_normal_form(inputs.symbols))
    normalised = replace(transducer, symbols=_in_normal_form(transducer.symbols), tape=inputs)
    table = ArcTable.from_lattice(normalised)
    with error_context(path):
        if not len(table.source):
            raise InputError("spells no word")
        return Grammar(table)


def open_vectors(path: PathLike, normaliser: Normaliser) -> Vectors:
    """Return a function that looks up tokens' vectors, in a text file or a model's folder."""
    if not Path(path).exists():
        raise InputError(f"{path}: no such file or folder; --using takes word vectors or a model")
    if Path(path).is_dir():
        return partial(_vectors_from_model, path)
    return partial(_vectors_from_file, path, normaliser)


def _in_normal_form(symbols: Symbols | None) -> Symbols | None:
    return symbols and {label: normal_form(symbol) for label, symbol in symbols.items()}


def _vectors_from_model(folder: PathLike, tokens: Sequence[str]) -> Floats:
    """Return the mean embedding of each token's units."""
    model = Model.load(folder)
    embedding = model.parameters["embedding"]
    vectors = []
    for units in model.encoding.encode(tokens):
        total = embedding[units].sum(axis=0, dtype=float)
        vectors.append(total / max(len(units), 1))
    return np.array(vectors)


def _vectors_from_file(path: PathLike, normaliser: Normaliser, tokens: Sequence[str]) -> Floats:
    """Return, for each token, the first vector whose word normalises to it, or else zeros."""
    wanted = set(tokens)
    found: dict[str, Floats] = {}
    entries = read_vectors(path)
    while block := list(islice(entries, WORDS_PER_COMPOSITION)):
        words, vectors = zip(*block, strict=True)
        for word_tokens, vector in zip(normaliser.tokens(words), vectors, strict=True):
            token = " ".join(word_tokens)
            if token in wanted:
                found.setdefault(token, vector)
    if not found:
        raise InputError(f"{path}: has a vector for none of the text's rare words")
    missing = len(wanted) - len(found)
    if missing:
        log.warning("%s: has no vector for %d of %d rare words", path, missing, len(wanted))
    zeros = np.zeros_like(next(iter(found.values())))
    return np.array([found.get(token, zeros) for token in tokens])


def _normalise_rows(
    path: PathLike, rows: Sequence[list[str]], normaliser: Normaliser
) -> list[list[str]]:
    """Normalise the word that starts each row.

    A word that normalisation splits is left out, since no token could ever match it.
    """
    words = list(dict.fromkeys(row[0] for row in rows))
    token_of = {
        word: tokens[0]
        for word, tokens in zip(words, normaliser.tokens(words), strict=True)
        if len(tokens) == 1
    }
    if not token_of:
        raise InputError(f"{path}: normalisation splits all its words; try --normalise none")
    split_count = len(words) - len(token_of)
    merged_count = len(token_of) - len(set(token_of.values()))
    if split_count or merged_count:
        log.warning(
            "%s: normalisation splits %d of its words, which are left out, and makes %d the same "
            "as another, whose spellings they share; --normalise none would do neither",
            path,
            split_count,
            merged_count,
        )
    return [[token_of[word], *units] for word, *units in rows if word in token_of]

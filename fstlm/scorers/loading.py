"""From what a user calls a model to its Scorer."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from fstlm.encoding.encoding import Encoding
from fstlm.encoding.normalisation import Normaliser
from fstlm.errors import InputError, error_context
from fstlm.files import PathLike, reading
from fstlm.lattice.graph import WORDS
from fstlm.ngram.arpa import read_arpa
from fstlm.scorers.hf.loading import load_pretrained
from fstlm.scorers.model import Model
from fstlm.scorers.ngram import NgramScorer
from fstlm.scorers.protocol import Scorer

DEFAULT_MODEL_NAME = "nlm"
HUB = "hf:"
PRETRAINED_OPTIONS = "prefix", "language"
# By what a model reads: the option that gives that, and the name of its score beside an LM's.
SOURCE_FLAGS, SOURCE_MODELS = (
    {"text": "--source", "audio": "--audio"},
    {"text": "tm", "audio": "am"},
)

AnyModel = Scorer | Model | PathLike
Models = AnyModel | Mapping[str, AnyModel]


def load_scorer(model: AnyModel) -> Scorer:
    """Open a model once, to use it in several calls.

    Args:
        model: a Model or its folder; `hf:NAME` or the folder of a Transformers model; or an ARPA
            file, as `FILE,encoding=ENCODING` if it is over units. `,normalise=NAME` may follow an
            ARPA file, and `,normalise=none`, `,prefix=TEXT` or `,language=CODE` a pretrained one.
    """
    if isinstance(model, Scorer):
        if not hasattr(model, "encoding"):
            raise InputError(f"{type(model).__name__} must set its attribute `encoding`")
        return model
    if isinstance(model, Model):
        return model.scorer
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"a {type(model).__name__} is no model; a scorer subclasses fstlm.Scorer")
    place, options = _split(model)
    if not all((place, *options.values())):
        raise InputError(f"the model {model!r} has a name missing")
    if _is_pretrained(model):
        with error_context(place):
            prefix, language = (options.pop(name, None) for name in PRETRAINED_OPTIONS)
            if options not in ({}, {"normalise": "none"}):
                raise InputError("its options are normalise=none, prefix= and language=")
            return load_pretrained(place.removeprefix(HUB), not options, prefix, language)
    if not Path(place).exists():
        raise InputError(
            f"{place}: not a model: there is no such folder or file; a pretrained one is hf:NAME"
        )
    if others := options.keys() & PRETRAINED_OPTIONS:
        raise InputError(
            f"{place}: takes no {min(others)}=, which is for a pretrained encoder-decoder"
        )
    if not Path(place).is_dir():
        return _load_arpa(place, **options)
    if options:
        raise InputError(f"{place}: has an encoding of its own, so it takes no {min(options)}=")
    return Model.load(place).scorer


def named_scorers(models: Models) -> dict[str, Scorer]:
    """Each model by the name of its score."""
    named = models if isinstance(models, Mapping) else {DEFAULT_MODEL_NAME: models}
    if not named:
        raise InputError("there is no model to rescore with")
    for name in named:
        if name in (WORDS, "cost", "version") or name.split() != [name]:
            raise InputError(f"a model cannot be called {name!r}")
    # Some builds of PyTorch crash if they are imported after TensorFlow.
    in_order = sorted(named, key=lambda name: not _is_pretrained(named[name]))
    loaded = {name: load_scorer(named[name]) for name in in_order}
    if {scorer.reads for scorer in loaded.values()} >= SOURCE_FLAGS.keys():
        raise InputError("a translation model and a speech model cannot share a run")
    return {name: loaded[name] for name in named}


def without_normalisers(scorers: Mapping[str, Scorer]) -> dict[str, Scorer]:
    """The scorers, with no normaliser for those that can do without."""
    faster = {name: scorer.unnormalised() or scorer for name, scorer in scorers.items()}
    if faster == scorers:
        raise InputError(
            "--unnormalised needs a model that was trained with --objective nce or self-normalised"
        )
    return faster


def _split(model: PathLike) -> tuple[str, dict[str, str]]:
    place, *rest = re.split(",(encoding|normalise|prefix|language)=", os.fspath(model))
    return place, dict(zip(rest[::2], rest[1::2], strict=True))


def _is_pretrained(model: AnyModel) -> bool:
    if not isinstance(model, str | os.PathLike):
        return False
    place, _ = _split(model)
    has_config, is_ours = (Path(place, name).exists() for name in ("config.json", "model.json"))
    return place.startswith(HUB) or (has_config and not is_ours)


def _load_arpa(path: str, encoding: str | None = None, normalise: str | None = None) -> Scorer:
    spelling = Encoding.of_whole_words() if encoding is None else Encoding.load(encoding)
    if normalise is not None:
        spelling = replace(spelling, normaliser=Normaliser.load(normalise))
    with reading(path) as stream:
        return NgramScorer(*read_arpa(stream), spelling)

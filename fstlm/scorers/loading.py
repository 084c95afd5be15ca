"""From what a user calls a model to its Scorer."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from fstlm.encoding.encoding import Encoding
from fstlm.encoding.normalisation import Normaliser
from fstlm.errors import InputError, ModelNotFoundError, error_context
from fstlm.files import PathLike, is_device, reading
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
FileStamps = dict[str, tuple[int, int]]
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
    description = _absolute(model)
    stamps = _file_stamps(description)
    scorer = _open(model)
    if stamps or _is_pretrained(model):  # a pipe has no stamp, and can be read only once
        scorer.reopen = partial(_reopen, description, stamps)
    return scorer


def _reopen(description: str, stamps: FileStamps) -> Scorer:
    """Open a model in a worker, provided that its files are those that the command opened."""
    if _file_stamps(description) != stamps:
        raise ModelNotFoundError(f"{description}: a worker cannot see it, or it has changed")
    return load_scorer(description)


def _absolute(model: PathLike) -> str:
    """Return a model's description with absolute paths, for a worker in another folder."""
    place, options = _split(model)
    local = Path(place.removeprefix(HUB))
    if place and os.path.exists(local):  # noqa: PTH110 - Path raises for a long name
        place = f"{HUB if place.startswith(HUB) else ''}{local.absolute()}"
    if options.get("encoding"):
        options["encoding"] = str(Path(options["encoding"]).absolute())
    return place + "".join(f",{name}={value}" for name, value in options.items())


def _file_stamps(description: str) -> FileStamps:
    """Return the size and time of change of each file that a description names."""
    place, options = _split(description)
    stamps = {}
    for name in filter(None, (place.removeprefix(HUB), options.get("encoding"))):
        is_folder = os.path.isdir(name)  # noqa: PTH112 - as above
        for path in Path(name).iterdir() if is_folder else [Path(name)]:
            if os.path.isfile(path) and not is_device(path):  # noqa: PTH113 - as above
                status = path.stat()
                stamps[str(path)] = status.st_size, status.st_mtime_ns
    return stamps


def _open(model: PathLike) -> Scorer:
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
    return {name: loaded[name] for name in named}


def without_normalisers(scorers: Mapping[str, Scorer]) -> dict[str, Scorer]:
    """The scorers, with no normaliser for those that can do without."""
    faster = {name: _without_normaliser(scorer) for name, scorer in scorers.items()}
    if faster == scorers:
        raise InputError(
            "--unnormalised needs a model that was trained with --objective nce or self-normalised"
        )
    return faster


def _without_normaliser(scorer: Scorer) -> Scorer:
    faster = scorer.unnormalised()
    if faster is None:
        return scorer
    if scorer.reopen:
        faster.reopen = partial(_reopen_unnormalised, scorer.reopen)
    return faster


def _reopen_unnormalised(reopen: Callable[[], Scorer]) -> Scorer:
    return _without_normaliser(reopen())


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

"""From units back to words, for the encodings whose units are pieces of text."""

from fstlm.encoding.external import JOINER
from fstlm.encoding.tokeniser import AnyEncoding, Tokeniser
from fstlm.encoding.units import END_OF_WORD, SPECIAL_UNITS, UNKNOWN_NAME, text_of
from fstlm.errors import InputError

PIECES = "bpe", "bpe-poisson", "bpe-geometric", "bpe-unk", "char"
SPACE = "\N{LOWER ONE EIGHTH BLOCK}"  # SentencePiece's


def surfaces(encoding: AnyEncoding) -> list[str]:
    """Each unit's text, with a space where a word ends. Joined and split, they give the tokens."""
    names = encoding.units[len(SPECIAL_UNITS) :]
    kind = "a pretrained tokeniser" if isinstance(encoding, Tokeniser) else encoding.kind
    if kind in PIECES:
        texts = [text_of(_closed(name)) for name in names]
    elif kind == "unk":
        texts = [f"{text_of(name)} " for name in names]
    elif kind == "codes":
        texts = [n.removesuffix(JOINER) if n.endswith(JOINER) else f"{n} " for n in names]
    elif kind == "sentencepiece":
        texts = [name.replace(SPACE, " ") for name in names]
    else:
        raise InputError(
            f"the units of {kind} are not pieces of words, so this model can only rescore lattices"
        )
    return ["", " ", UNKNOWN_NAME + " " * kind.endswith("unk"), *texts]


def _closed(name: str) -> str:
    stem = name.removesuffix(END_OF_WORD)
    is_escaped = (len(stem) - len(stem.rstrip("\\"))) % 2
    return name if stem == name or is_escaped else f"{stem} "

"""The surface forms of units, which turn a decoder's output back into words."""

from fstlm.encoding.external import CONTINUATION, SENTENCEPIECE_SPACE
from fstlm.encoding.tokeniser import AnyEncoding, Tokeniser
from fstlm.encoding.units import END_OF_WORD, SPECIAL_UNITS, UNKNOWN_NAME, unescape
from fstlm.errors import InputError

BPE_KINDS = ("bpe", "bpe-poisson", "bpe-geometric", "bpe-unk", "char")


def surface_forms(encoding: AnyEncoding) -> list[str]:
    """Return the text of each unit, by ID, with a space at any word boundary.

    Concatenating the texts of a unit sequence and splitting at spaces gives its tokens.

    Raises:
        InputError: if the units are not pieces of text, as with phonemes or word codes.
    """
    names = encoding.units[len(SPECIAL_UNITS) :]
    kind = "a pretrained tokeniser" if isinstance(encoding, Tokeniser) else encoding.kind
    if kind in BPE_KINDS:
        texts = [_bpe_surface(name) for name in names]
    elif kind == "unk":
        texts = [f"{unescape(name)} " for name in names]
    elif kind == "codes":
        texts = [_codes_surface(name) for name in names]
    elif kind == "sentencepiece":
        texts = [name.replace(SENTENCEPIECE_SPACE, " ") for name in names]
    else:
        raise InputError(
            f"the units of {kind} are not pieces of words, so this model can only rescore lattices"
        )
    unknown_is_whole_word = kind in ("unk", "bpe-unk")
    unknown = f"{UNKNOWN_NAME} " if unknown_is_whole_word else UNKNOWN_NAME
    return ["", " ", unknown, *texts]  # the first two are for `<s>` and `</s>`


def _bpe_surface(name: str) -> str:
    """Return the text of a unit of fstlm's BPE. A final `</w>` is a space, unless it is escaped."""
    stem = name.removesuffix(END_OF_WORD)
    trailing_backslashes = len(stem) - len(stem.rstrip("\\"))
    ends_word = stem != name and trailing_backslashes % 2 == 0
    return unescape(f"{stem} " if ends_word else name)


def _codes_surface(name: str) -> str:
    """Return the text of a unit of subword-nmt or fastBPE, which ends a word unless it has `@@`."""
    return name.removesuffix(CONTINUATION) if name.endswith(CONTINUATION) else f"{name} "

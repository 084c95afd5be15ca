"""The rules for the spaces between tokenised words, after Moses's `detokenizer.perl`.

Every rule looks only at a word and at the `Spacing` before it, so the rules also work on a lattice.
"""

import unicodedata
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

import regex

from fstlm.lattice.words import normal_form

MOSES_HYPHEN = "@-@"
MOSES_ESCAPES = {
    "&apos;": "'",
    "&quot;": '"',
    "&lt;": "<",
    "&gt;": ">",
    "&amp;": "&",
    "&#91;": "[",
    "&#93;": "]",
    "&#124;": "|",
    "&bra;": "[",
    "&ket;": "]",
    "&bar;": "|",
}
ESCAPE = regex.compile("|".join(MOSES_ESCAPES))

# The characters of scripts with no spaces between words, and their punctuation. Korean has spaces.
UNSPACED = regex.compile(
    r"[\p{Han}\p{Bopomofo}\p{Yi}\p{Block=Hiragana}\p{Block=Katakana}"
    r"\p{Block=CJK_Symbols_and_Punctuation}\p{Block=CJK_Compatibility_Forms}"
    r"\p{Block=Halfwidth_and_Fullwidth_Forms}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
)
OPENING = regex.compile(r"[\p{Sc}(\[{¿¡]+")
CURRENCY_SUFFIX = regex.compile(r"(?![$£])\p{Sc}")  # may follow its amount, as in `5 €`
CLOSING = regex.compile(r"[.,!?;:%)\]}…\\]+|’")
SPACED_IN_FRENCH = frozenset("?!:;%\\«»")
# Each quotation mark's kind. The marks of one kind open and close alternately.
QUOTE_KINDS = {
    **dict.fromkeys('"“”„', "double"),
    **dict.fromkeys("«»", "angle"),
    **dict.fromkeys(("``", "''"), "treebank"),
    "'": "single",
    "`": "grave",
}

ENGLISH_CLITIC = regex.compile(r"['’](?:s|t|m|d|re|ve|ll)|n['’]t", regex.IGNORECASE)
# The rest of a word that was split at an apostrophe. The exceptions are words of ASR lexicons.
ENGLISH_WORD_REST = regex.compile(r"'(?!(?:em|cause|bout|till?|tis|twas)$)\p{L}", regex.IGNORECASE)
ELIDING_LANGUAGES = "fr", "it", "ga"
ELIDED = regex.compile(r".*\p{L}['’]")
# With no language given, only these French and Italian words count, unlike `boys'` or `goin'`.
COMMON_ELIDED = regex.compile(
    r"(?:[cdjlmnstv]|\p{L}*qu|aujourd|(?:a|co|da|de|ne|su|que|be)ll|un|nessun|quest|sant|tutt"
    r"|senz|anch|com|dov|cos)['’]",
    regex.IGNORECASE,
)
VOWEL_OR_H = regex.compile(r"[aeiouyhæœ]", regex.IGNORECASE)
FINNISH_SUFFIX = regex.compile(
    r"(?:[aä]|h?[uyaäö]n|n|s[st][aä]|seen|l[lt][aä]|lle|ks[ie]|tta|ine)"
    r"(?:ni|si|mme|nne|nsa)?(?:k[oö]|h[aä]n|p[aä]|kaan|kään|kin)?",
    regex.IGNORECASE,
)
# A word that starts in any other way attaches only after one of `MAY_ATTACH_NEXT`.
MAY_ATTACH = regex.compile(rf"{UNSPACED.pattern}|[nN]?(?![\p{{L}}\p{{N}}])")


class Previous(Enum):
    """What the rules need to know about the previous word."""

    NOTHING = auto()  # the sentence starts here
    ALPHANUMERIC = auto()  # by its last character, as are the next three
    LETTER_S = auto()
    DIGIT = auto()
    UNSPACED = auto()
    OTHER = auto()
    OPENING = auto()  # any word attaches to it
    ELIDED = auto()  # as in `l'`
    CURRENCY_SUFFIX = auto()
    CZECH_DECIMAL_POINT = auto()
    FINNISH_COLON = auto()


ALPHANUMERICS = Previous.ALPHANUMERIC, Previous.LETTER_S, Previous.DIGIT
MAY_ATTACH_NEXT = (
    Previous.OPENING,
    Previous.ELIDED,
    Previous.CURRENCY_SUFFIX,
    Previous.CZECH_DECIMAL_POINT,
    Previous.FINNISH_COLON,
)


class Spacing(NamedTuple):
    """The state between two words: the kind of the previous one, and the open quotations."""

    previous: Previous = Previous.NOTHING
    open_quotes: frozenset[str] = frozenset()


@lru_cache(2**16)
def space_word(word: str, spacing: Spacing, language: str | None) -> tuple[bool, str, Spacing]:
    """Return whether a word attaches to the previous one, its plain text, and the state after it.

    Args:
        language: an ISO 639-1 code. None takes the rules of English, and the common elisions.
    """
    text = ESCAPE.sub(lambda escape: MOSES_ESCAPES[escape[0]], word)
    text = normal_form(text)
    previous, open_quotes = spacing
    if text == MOSES_HYPHEN:
        return True, "-", Spacing(Previous.OPENING, open_quotes)
    if language == "fr" and text in SPACED_IN_FRENCH:
        return False, text, Spacing(Previous.OTHER, open_quotes)
    if text in QUOTE_KINDS:
        closes, after = _space_quote(text, spacing, language)
        return closes or previous is Previous.OPENING, text, after
    after = Spacing(_kind_of_word(text, previous, language), open_quotes)
    return _attaches(text, previous, language), text, after


def _space_quote(mark: str, spacing: Spacing, language: str | None) -> tuple[bool, Spacing]:
    """Return whether a quotation mark attaches to the left, and the state after it."""
    kind = QUOTE_KINDS[mark]
    closes = kind in spacing.open_quotes
    if language == "cs" and mark in "„“":
        closes = mark == "“"
    is_possessive = mark == "'" and spacing.previous is Previous.LETTER_S
    if closes or (is_possessive and language in ("en", None)):
        return True, Spacing(Previous.OTHER, spacing.open_quotes - {kind})
    return False, Spacing(Previous.OPENING, spacing.open_quotes | {kind})


def _attaches(text: str, previous: Previous, language: str | None) -> bool:
    """Return whether a word that is not a quotation mark has no space before it."""
    if previous is Previous.OPENING or CLOSING.fullmatch(text):
        return True
    if language in ("en", None):
        is_word_rest = previous in ALPHANUMERICS and ENGLISH_WORD_REST.match(text)
        if is_word_rest or ENGLISH_CLITIC.fullmatch(text):
            return True
    match previous:
        case Previous.UNSPACED:
            return bool(UNSPACED.match(text))
        case Previous.ELIDED if language is None:
            return bool(VOWEL_OR_H.match(unicodedata.normalize("NFD", text)))
        case Previous.ELIDED:
            return text[0].isalpha()
        case Previous.CURRENCY_SUFFIX:
            return text[0].isdecimal()
        case Previous.CZECH_DECIMAL_POINT:
            return text.isdecimal()
        case Previous.FINNISH_COLON:
            return bool(FINNISH_SUFFIX.fullmatch(text))
    return False


def _kind_of_word(text: str, previous: Previous, language: str | None) -> Previous:
    """Return what a word that is not a quotation mark is to the word after it."""
    follows_number = previous is Previous.DIGIT
    last = text[-1]
    if follows_number and CURRENCY_SUFFIX.fullmatch(text):
        return Previous.CURRENCY_SUFFIX
    if OPENING.fullmatch(text):
        return Previous.OPENING
    if language in ELIDING_LANGUAGES and ELIDED.fullmatch(text):
        return Previous.ELIDED
    if language is None and COMMON_ELIDED.fullmatch(text):
        return Previous.ELIDED
    if language == "cs" and follows_number and text in (".", ","):
        return Previous.CZECH_DECIMAL_POINT
    if language == "fi" and last == ":":
        return Previous.FINNISH_COLON
    if UNSPACED.match(last):
        return Previous.UNSPACED
    if last.isdecimal():
        return Previous.DIGIT
    if last in "sS":
        return Previous.LETTER_S
    return Previous.ALPHANUMERIC if last.isalnum() else Previous.OTHER

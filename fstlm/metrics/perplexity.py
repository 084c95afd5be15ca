"""Perplexity per word, which is comparable between models with different subword units."""

import math

MAX_EXPONENT = 700  # the largest float is about exp(709)


def perplexity(cost: float, words: int) -> float:
    """Return a text's perplexity from its total cost and its number of words and sentence ends."""
    return math.exp(min(cost / words, MAX_EXPONENT))

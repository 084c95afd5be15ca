"""Perplexity per word, which compares models whatever their units."""

import math


def perplexity(cost: float, words: int) -> float:
    """Of a text with this total cost. The end of each sentence counts among `words`."""
    return math.exp(min(cost / words, 700))  # the largest float is about e to the 709

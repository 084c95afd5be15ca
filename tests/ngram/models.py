"""Random back-off models of any order, scored by the definition."""

import math
import random

import numpy as np

from fstlm.ngram.model import NgramModel
from fstlm.ngram.trie import Section

WORDS = ["<s>", "a", "</s>", "größer", "<unk>", "\\", "a-word-of-over-sixteen-bytes"]


class RandomModel:
    """Any n-gram's history or suffix may be missing, and back-off weights have both signs."""

    def __init__(self, order, seed):
        dice, self.order = random.Random(seed), order
        ngrams = {(word,): None for word in WORDS}
        for length in range(2, order + 1):
            shorter = [ngram for ngram in ngrams if len(ngram) == length - 1]
            for _ in range(25):
                is_listed = seed % 2 == 0 or dice.random() < 0.7
                history = dice.choice(shorter) if is_listed else dice.choices(WORDS, k=length - 1)
                ngrams[*history, dice.choice(WORDS)] = None
        self.logs = {ngram: -dice.randint(1, 200) / 64 for ngram in ngrams}
        self.back_offs = {n: dice.choice([0, 0, -1.25, 0.25]) for n in ngrams if len(n) < order}

    def log(self, ngram):
        ngram = ngram[-self.order :]
        if ngram in self.logs:
            return self.logs[ngram]
        return self.back_offs.get(ngram[:-1], 0) + self.log(ngram[1:])

    def cost(self, words):
        text = ("<s>", *words, "</s>")
        return -math.log(10) * sum(self.log(text[: n + 1]) for n in range(1, len(text)))

    def sentences(self):
        """Each n-gram, between other words."""
        dice = random.Random(0)
        return [[*dice.choices(WORDS, k=2), *ngram, dice.choice(WORDS)] for ngram in self.logs]

    def build(self):
        sections = []
        for order in range(1, self.order + 1):
            ngrams = [ngram for ngram in self.logs if len(ngram) == order]
            words = np.array([list(map(WORDS.index, ngram)) for ngram in ngrams])
            logs = np.array([[self.logs[n], self.back_offs.get(n, 0)] for n in ngrams])
            sections.append(Section(words, *logs.T))
        return NgramModel.from_sections(WORDS, sections)


def costs_of(model, sentences):
    """The cost of each list of words, in which markers count as words."""
    word_ids = model.word_ids([word for words in sentences for word in words])
    return model.score_sentences(word_ids, np.cumsum([0, *map(len, sentences)]))

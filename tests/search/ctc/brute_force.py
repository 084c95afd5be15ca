"""Plain definitions of what the CTC search computes, by listing every alignment."""

import itertools
import math
import re


def hotword_cost(words, phrases):
    words = [word.lower() for word in words]
    distinct = {tuple(phrase.lower().split()) for phrase in phrases}
    return -sum(
        len("".join(phrase))
        for phrase in distinct
        for start in range(len(words))
        if tuple(words[start : start + len(phrase)]) == phrase
    )


def join_characters(pieces):
    return "".join(pieces).replace("|", " ").split()


def join_sentencepiece(pieces):
    text = "".join(pieces).replace("▁", " ")
    return re.sub("<0x(..)>", lambda byte: chr(int(byte[1], 16)), text).split()


def join_wordpiece(pieces):
    return (" " + " ".join(pieces)).replace(" ##", "").split()


def join_bpe(pieces):
    return (" ".join(pieces) + " ").replace("@@ ", "").split()


def best_alignments(log_probs, names, join):
    """Return the lowest cost of any alignment of each word string."""
    silent = {"<blank>", "<unk>"}
    costs = {}
    rows = log_probs.tolist()
    for alignment in itertools.product(range(len(names)), repeat=len(rows)):
        pieces = [names[label] for label, _ in itertools.groupby(alignment)]
        words = tuple(join([piece for piece in pieces if piece not in silent]))
        cost = -sum(row[label] for row, label in zip(rows, alignment, strict=True))
        if cost < costs.get(words, math.inf):
            costs[words] = cost
    return costs


def lm_cost(back_off, words, settings):
    """Return the cost under a `BackOff` model, with OOV words charged for their spelling."""
    unknown_cost = -math.log(10) * back_off.logs[("<unk>",)]
    oov_words = [word for word in words if word not in back_off.words]
    spelling_costs = [settings.oov_cost + settings.oov_letter_cost * len(w) for w in oov_words]
    return back_off.cost(words) + sum(spelling_costs) - len(oov_words) * unknown_cost

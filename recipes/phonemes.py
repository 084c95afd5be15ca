"""G2P accuracy on held-out CMUdict entries, and WER with an LM over phonemes on AN4.

Usage: python -m recipes.phonemes DATA [--quick], with AN4 in a folder `an4` beside DATA
"""

import random
from dataclasses import replace
from functools import partial
from pathlib import Path

import pocketsphinx

from fstlm.encoding.g2p import G2PModel
from fstlm.encoding.lexicon import Lexicon
from fstlm.formats.lexicons import read_pronunciations
from recipes.running import Study, table
from recipes.speech import TASKS, CrossValidation

CMUDICT = Path(pocketsphinx.get_model_path(), "en-us", "cmudict-en-us.dict")  # with no stress
HELD_OUT_WORDS = 5000  # for the test, and as many again for choosing the G2P model's settings


def g2p_accuracy(split: int, quick: bool = False) -> float:
    """Return the share of test words (split 0) or development words (1) pronounced correctly."""
    lexicon = Lexicon.from_rows(read_pronunciations(CMUDICT)).spellings
    words = random.Random(0).sample(sorted(lexicon), len(lexicon))
    held_out = words[split * HELD_OUT_WORDS : (split + 1) * HELD_OUT_WORDS]
    training = words[2 * HELD_OUT_WORDS :]
    if quick:
        held_out = held_out[:100]
        training = training[:2000]
    model = G2PModel([(word, phones) for word in training for phones in lexicon[word]])
    return sum(model.guess(word) in lexicon[word] for word in held_out) / len(held_out)


def rescore_both_halves(validation: CrossValidation) -> tuple[list[str], float]:
    """Return each lattice's rescored text, and the CPU seconds of the rescoring."""
    texts = [""] * len(validation.lattices)
    seconds = 0.0
    for rescorer, _, test in validation.folds():
        for index, result in zip(test, rescorer.rescore(validation.take(test)), strict=True):
            texts[index] = result.text
        seconds += rescorer.report.cpu_seconds
    return texts, seconds


def compare_on_an4(study: Study, data: Path) -> list[list[str]]:
    """Return a table row for the LM over BPE units, and one for the LM over phonemes."""
    bpe = TASKS["an4"]
    if study.quick:
        bpe = replace(bpe, training=bpe.training | {"epochs": 1})
    phonemes = replace(bpe, encoding={"encoding": "phonemes", "using": data / "an4.dic"})
    rows = []
    for name, task in {"bpe": bpe, "phonemes": phonemes}.items():
        validation = CrossValidation(task, data, study.path(f"an4 {name}"))
        texts, seconds = rescore_both_halves(validation)
        if task is bpe:
            baseline_texts = texts
            baseline_seconds = seconds
        wer = validation.evaluate(texts, baseline_texts)
        figures = f"{validation.model.encoding.fit.units_per_word:.2f}", f"{wer.score:.2f}"
        p_value = "" if texts == baseline_texts else f"{wer.p:.2f}"
        rows.append([f"`{name}`", *figures, p_value, f"{seconds / baseline_seconds:.2f}"])
    return rows


def main(study: Study) -> str:
    """Run the recipe and return its report."""
    accuracy = study.stage("guessed", partial(g2p_accuracy, 0, study.quick))
    summary = f"{accuracy:.1%} of held-out CMUdict words are guessed right.\n\n"
    data = study.symbols.parents[1] / "an4"
    if not data.is_dir():
        return f"{summary}There is no {data}, so no model of phonemes is tried.\n"
    rows = study.stage("phonemes", partial(compare_on_an4, study, data))
    return summary + table(["Encoding", "Units a word", "WER", "p", "Rescoring time"], rows)


if __name__ == "__main__":
    print(main(Study.from_arguments("experiment")))

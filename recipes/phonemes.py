"""Guessed pronunciations on held-out CMUdict entries, and a model of phonemes on AN4.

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
from recipes.speech import TASKS, Trial

CMUDICT = Path(pocketsphinx.get_model_path(), "en-us", "cmudict-en-us.dict")  # with no stress
HELD_OUT = 5000  # words for the test, and as many again for choosing the guesser's settings


def guessed(split: int, quick: bool = False) -> float:
    """The share of the test words (split 0) or development words (1) that are guessed right."""
    lexicon = Lexicon.from_rows(read_pronunciations(CMUDICT)).spellings
    words = random.Random(0).sample(sorted(lexicon), len(lexicon))
    held = words[split * HELD_OUT :][: 100 if quick else HELD_OUT]
    seen = words[2 * HELD_OUT :][: 2000 if quick else None]
    guesser = G2PModel([(word, phones) for word in seen for phones in lexicon[word]])
    return sum(guesser.guess(word) in lexicon[word] for word in held) / len(held)


def on_an4(study: Study, data: Path) -> list[list[str]]:
    task = TASKS["an4"]
    task = replace(task, training=task.training | {"epochs": 1}) if study.quick else task
    spoken = replace(task, encoding={"encoding": "phonemes", "using": data / "an4.dic"})
    rows, usual = [], None
    for name, each in {"bpe": task, "phonemes": spoken}.items():
        trial = Trial(each, data, study.path(f"an4 {name}"))
        texts, seconds = [""] * len(trial.lattices), 0.0
        for rescorer, _, test in trial.folds():
            for n, result in zip(test, rescorer.rescore(trial.take(test)), strict=True):
                texts[n] = result.text
            seconds += rescorer.report.cpu_seconds
        baseline, unit = usual = usual or (texts, seconds)
        wer = trial.evaluate(texts, baseline)
        figures = f"{trial.model.encoding.fit.units_per_word:.2f}", f"{wer.score:.2f}"
        p = "" if texts == baseline else f"{wer.p:.2f}"
        rows.append([f"`{name}`", *figures, p, f"{seconds / unit:.2f}"])
    return rows


def main(study: Study) -> str:
    accuracy = study.stage("guessed", partial(guessed, 0, study.quick))
    said = f"{accuracy:.1%} of held-out CMUdict words are guessed right.\n\n"
    if not (data := study.symbols.parents[1] / "an4").is_dir():
        return f"{said}There is no {data}, so no model of phonemes is tried.\n"
    rows = study.stage("phonemes", partial(on_an4, study, data))
    return said + table(["Encoding", "Units a word", "WER", "p", "Rescoring time"], rows)


if __name__ == "__main__":
    print(main(Study.from_arguments("experiment")))

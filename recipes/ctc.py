"""Compare CTC decoders on LibriSpeech and earnings calls, as docs/ctc.md reports.

Usage: python -m recipes.ctc DATA [STAGE]... [--work FOLDER]

Each stage keeps its results in the work folder, and a later run uses them. Only `timing` measures
again every time. The tables of all finished stages are printed at the end.
"""

import argparse
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from recipes import ctc_speed
from recipes.ctc_data import Corpus
from recipes.ctc_decoders import (
    CtcBeamDecoder,
    CtcBeamDecoderWithUnknown,
    Decoder,
    DropIn,
    Flashlight,
    Fstlm,
    Greedy,
    NarrowFstlm,
    Pyctcdecode,
    UntunedFstlm,
)
from recipes.ctc_rescoring import GPT2, Rescoring, trained_lstm
from recipes.plots import plot_panels
from recipes.running import ROOT, table, write_lines

SETS = {"librispeech": "LibriSpeech", "earnings": "Earnings"}
DECODERS: Sequence[type[Decoder]] = (
    Greedy,
    Pyctcdecode,
    CtcBeamDecoder,
    CtcBeamDecoderWithUnknown,
    Flashlight,
    Fstlm,
    NarrowFstlm,
    UntunedFstlm,
    DropIn,
)


def decoders(corpus: Corpus) -> list[Decoder]:
    """Return the decoders to compare on a test set."""
    skipped = None if corpus.lacks_unknown else CtcBeamDecoderWithUnknown
    return [kind(corpus) for kind in DECODERS if kind is not skipped]


def has_hotwords(corpus: Corpus) -> bool:
    return (corpus.folder / "hotwords.tsv").exists()


def tuning(corpus: Corpus) -> None:
    """Tune every decoder on each half."""
    for decoder in decoders(corpus):
        decoder.tune()
    if has_hotwords(corpus):
        ctc_speed.tune_hotwords(corpus)


def timing(corpus: Corpus) -> None:
    """Test and time the decoders, the hotwords and a long recording, all in this process."""
    tuning(corpus)
    # A whole run first, since small kernels run as plain Python until that has cost enough.
    UntunedFstlm(corpus).load({}, None)(corpus.emissions)
    results = {
        "decoders": {each.name: ctc_speed.time_decoder(each) for each in decoders(corpus)},
        "hotwords": ctc_speed.time_hotwords(corpus) if has_hotwords(corpus) else {},
        "long": ctc_speed.time_long_recording(corpus),
    }
    write_lines(corpus.work / "timing.json", [json.dumps(results)])


def oracle(corpus: Corpus) -> None:
    """Find the hypotheses with the fewest errors."""
    corpus.stage("oracles", lambda: ctc_speed.oracles(corpus))


def lstm(corpus: Corpus) -> None:
    """Train an LSTM and rescore with it, on a set that has in-domain text."""
    if corpus.training_text:
        model = trained_lstm(corpus.training_text, corpus.work)
        corpus.stage("LSTM", Rescoring(corpus, "LSTM", model).compare)


def gpt2(corpus: Corpus) -> None:
    """Rescore with GPT-2, on a set that has no in-domain text."""
    if not corpus.training_text:
        corpus.stage("GPT-2", Rescoring(corpus, "GPT-2", GPT2, listed=[(0, 0)]).compare)


STAGES: dict[str, Callable[[Corpus], None]] = {
    stage.__name__: stage for stage in (tuning, timing, oracle, lstm, gpt2)
}


def finished(corpus: Corpus, name: str) -> Any:
    """Return a stage's kept results, which are empty if it has not been run."""
    path = corpus.work / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def wer(corpus: Corpus, texts: dict[str, str]) -> str:
    return f"{corpus.evaluate(texts).score:.2f}"


def p_value(corpus: Corpus, texts: dict[str, str], baseline: dict[str, str]) -> str:
    return "" if texts is baseline else f"{corpus.evaluate(texts, baseline).p:.3f}"


def decoder_tables(corpus: Corpus, results: dict[str, list[Any]]) -> Iterator[str]:
    """Yield the table of the decoders at their own beams, and that of the other beams."""
    ours = results[Fstlm.name][0]
    rows = [
        (
            name,
            wer(corpus, run["texts"]),
            p_value(corpus, ours["texts"], run["texts"]),
            f"{run['seconds']:.2f}",
            f"{corpus.audio_seconds / run['seconds']:,.0f}",
            f"{run['seconds'] / ours['seconds']:.2f}",
        )
        for name, (run, *_) in results.items()
    ]
    yield table(("Decoder", "WER", "p", "CPU s", "× real time", "× fstlm's time"), rows)
    others = [
        (name, run["beam"], wer(corpus, run["texts"]), f"{run['seconds']:.2f}")
        for name, (_, *runs) in results.items()
        for run in runs
    ]
    yield table(("Decoder", "Beam", "WER", "CPU s"), others)


def hotword_table(corpus: Corpus, results: dict[str, Any]) -> str:
    lists = corpus.lists("rare-words.tsv"), corpus.lists("hotwords.tsv")
    rows = []
    for name, run in results.items():
        biased, unbiased = ctc_speed.biased_wers(corpus.references, run["texts"], *lists)
        errors = wer(corpus, run["texts"]), f"{biased:.2f}", f"{unbiased:.2f}"
        significance = p_value(corpus, run["texts"], results["None"]["texts"])
        rows.append((name, *errors, significance, f"{run['seconds']:.2f}"))
    return table(("Hotwords", "WER", "B-WER", "U-WER", "p", "CPU s"), rows)


def rescoring_table(corpus: Corpus, model: str, results: dict[str, Any]) -> str:
    lattice = results["lattice"]["texts"]
    rows = [
        (
            name,
            wer(corpus, run["texts"]),
            p_value(corpus, lattice, run["texts"]),
            f"{run['seconds']:.1f}",
        )
        for name, run in results.items()
    ]
    return table((f"With {model}, on {len(lattice)} recordings", "WER", "p", "CPU s"), rows)


def tables(corpus: Corpus) -> Iterator[str]:
    """Yield a heading, and the tables of a test set's finished stages."""
    yield f"## {SETS[corpus.name]}\n"
    if timings := finished(corpus, "timing"):
        yield from decoder_tables(corpus, timings["decoders"])
        if timings["hotwords"]:
            yield hotword_table(corpus, timings["hotwords"])
        rows = [
            (name, f"{short:.3f}", f"{long:.2f}", f"{long / short:.1f}")
            for name, (short, long) in timings["long"].items()
        ]
        yield table(("One recording", "Six minutes: CPU s", "An hour", "Ratio"), rows)
    if oracles := finished(corpus, "oracles"):
        yield table(("Oracle of", "WER"), [(n, wer(corpus, texts)) for n, texts in oracles.items()])
    for model in "LSTM", "GPT-2":
        for results in finished(corpus, model):
            yield rescoring_table(corpus, model, results)


def draw(corpora: Sequence[Corpus], path: Path) -> None:
    """Plot WER against time for each decoder that has several beams, if `timing` has been run."""
    panels = {}
    for corpus in corpora:
        results = finished(corpus, "timing").get("decoders", {})
        curves = {}
        for kind in DECODERS:
            runs = results.get(kind.name, [])
            if len(runs) > 1 or (runs and kind is Greedy):
                curves[kind.name.replace("`", "")] = sorted(
                    (run["seconds"], corpus.evaluate(run["texts"]).score, str(run["beam"] or ""))
                    for run in runs
                )
        if curves:
            panels[SETS[corpus.name]] = curves
    if panels:
        plot_panels(path, panels, "CPU seconds", "WER (%)", log_axes="x")


def main(arguments: Sequence[str] | None = None) -> str:
    parser = argparse.ArgumentParser("python -m recipes.ctc")
    parser.add_argument("data", type=Path, help=f"has the folders {' and '.join(SETS)}")
    parser.add_argument("stages", nargs="*", help=f"{', '.join(STAGES)} or tables; by default all")
    parser.add_argument("--work", type=Path, default=ROOT / "build" / "ctc")
    given = parser.parse_args(arguments)
    for name in set(given.stages) - {*STAGES, "tables"}:
        parser.error(f"there is no stage {name}")
    corpora = [Corpus(given.data / name, given.work / name) for name in SETS]
    for corpus in corpora:
        if not (corpus.folder / "emissions.npz").exists():
            parser.error(f"{corpus.folder}: has no emissions.npz")
        corpus.work.mkdir(parents=True, exist_ok=True)

    for name, stage in STAGES.items():
        if name in (given.stages or STAGES):
            for corpus in corpora:
                stage(corpus)
    draw(corpora, given.work / "ctc.png")
    return "\n".join(text for corpus in corpora for text in tables(corpus))


if __name__ == "__main__":
    print(main())

"""Commands that train a language model and score text with it."""

from itertools import tee
from typing import Annotated, Any

from typer import Argument, Option

import fstlm
from fstlm.cli import options
from fstlm.cli.console import counted, log, progress_bar
from fstlm.errors import InputError

Size = Annotated[int | None, Option(metavar="N", help="In place of the preset's.")]
Share = Annotated[float | None, Option(metavar="X", help="In place of the preset's.")]


def train(
    texts: options.Texts,
    output: options.Output,
    encoding: Annotated[
        str | None,
        Option("--encoding", metavar="ENCODING", help="An encoding or a model's folder."),
    ] = None,
    init: Annotated[
        str | None, Option(metavar="MODEL", help="Go on from this model, with its encoding.")
    ] = None,
    source: Annotated[
        list[str] | None, Option(metavar="TEXT", help="What TEXT translates; may be repeated.")
    ] = None,
    source_encoding: Annotated[
        str | None, Option(metavar="ENCODING", help="For the source; by default the target's.")
    ] = None,
    valid_source: Annotated[
        str | None, Option(metavar="TEXT", help="What --valid translates.")
    ] = None,
    audio: Annotated[
        list[str] | None,
        Option(
            metavar="WAV.scp", help="The recordings of keyed TEXT and --valid; may be repeated."
        ),
    ] = None,
    fuse: Annotated[
        str | None, Option(metavar="MODEL", help="An LM to join to --init by deep fusion.")
    ] = None,
    preset: Annotated[
        str | None, Option(metavar="NAME", help="small, thesis, translation, fusion or speech.")
    ] = None,
    valid: Annotated[
        str | None, Option(metavar="TEXT", help="Measured after each epoch; the best is kept.")
    ] = None,
    epochs: Size = None,
    layers: Size = None,
    cells: Size = None,
    embedding: Size = None,
    batch: Size = None,
    dropout: Share = None,
    rate: Share = None,
    objective: Annotated[
        str | None,
        Option(metavar="NAME", help="softmax, importance, blackout, nce or self-normalised."),
    ] = None,
    samples: Annotated[
        int | None, Option(metavar="N", help="The size of a sampled objective's sample: 1,024.")
    ] = None,
    smoothing: Annotated[
        str | None, Option(metavar="NAME", help="Of labels: none, uniform, unigram or temporal.")
    ] = None,
    ctc: Annotated[
        float | None, Option(metavar="X", help="CTC's share of a speech model's loss: 0.5.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same model.")] = 0,
    backward: Annotated[bool, Option("--backward", help="Read from right to left.")] = False,
    in_order: Annotated[
        bool, Option("--in-order", help="Learn to use the sentences before as context.")
    ] = False,
    mixed_precision: Annotated[
        bool, Option("--mixed-precision", help="Multiply matrices in bfloat16.")
    ] = False,
    distribute: Annotated[bool, Option("--distribute", help="Use all the machine's GPUs.")] = False,
    log_folder: Annotated[
        str | None, Option("--log", metavar="FOLDER", help="Keep a log for TensorBoard.")
    ] = None,
    float16: Annotated[bool, Option("--float16", help="Store it at half the size.")] = False,
) -> None:
    """Train a language, translation or speech model. After an interrupt, the command resumes."""
    if (origin := encoding or init) is None:
        raise InputError("train needs --encoding, or a model to go on from with --init")
    given: dict[str, Any] = {"preset": preset, "valid": valid, "valid_source": valid_source}
    given |= {"init": init and fstlm.Model.load(init), "fuse": fuse and fstlm.Model.load(fuse)}
    given |= {"source_encoding": source_encoding and fstlm.Encoding.load(source_encoding)}
    given |= {"epochs": epochs, "layers": layers, "cells": cells, "embedding": embedding}
    given |= {"batch": batch, "dropout": dropout, "rate": rate, "seed": seed, "source": source}
    given |= {"backward": backward or None, "in_order": in_order or None, "log": log_folder}
    given |= {"objective": objective, "samples": samples, "mixed_precision": mixed_precision}
    given |= {"audio": audio, "smoothing": smoothing, "ctc": ctc}
    spelling, given["distribute"] = fstlm.Encoding.load(origin), distribute
    settings = {name: value for name, value in given.items() if value is not None}
    with progress_bar("updates") as show:
        model = fstlm.train(texts, spelling, output, progress=show, **settings)
    if float16:
        model.save(output, float16=True)


def score(
    text: Annotated[str, Argument(metavar="TEXT", help="One tokenised sentence a line.")],
    model: options.Models,
    unknown: options.Unknown = None,
    prompt: options.Prompt = None,
    source: options.Source = None,
    output: options.Output = "-",
) -> None:
    """Print each line's cost, and the perplexity per word on standard error."""
    from fstlm.encoding.text import split_words
    from fstlm.files import read_lines, writing
    from fstlm.metrics.perplexity import perplexity
    from fstlm.scorers.unknown import check_unknown_rule

    if len(model) > 1:
        raise InputError(f"score takes one model, not {len(model)}")
    (only,) = options.named_scorers(model).values()
    if only.reads == "audio":
        raise InputError("score takes no speech model; `fstlm rescore --audio` does")
    lines, again = tee(read_lines(text))
    context = filter(str.strip, (prompt or "").splitlines())
    rule, sources = check_unknown_rule(unknown), read_lines(source) if source else None
    costs = fstlm.score(lines, only, unknown=rule, context=context, sources=sources)
    total, words, sentences = 0.0, 0, 0
    with writing(output) as file:
        for cost, line in zip(counted(costs, "lines", output), again, strict=True):
            file.write(b"%.4f\n" % cost)
            total, words, sentences = total + cost, words + len(split_words(line)), sentences + 1
    if sentences:
        per_word = perplexity(total, words + sentences)
        log.info(
            "perplexity per word: %.2f (%d words, %d sentence ends)", per_word, words, sentences
        )

"""Commands that make encodings, mapping transducers and subword lattices."""

from typing import Annotated

from typer import Argument, Option

import fstlm
from fstlm.cli import options
from fstlm.cli.console import finish, log


def learn(
    texts: options.Texts,
    output: options.Output,
    encoding: Annotated[
        str, Option(metavar="KIND", help="unk, huffman, bpe, char or bpe-unk.")
    ] = "bpe",
    size: Annotated[
        int | None, Option(metavar="N", help="How many merges, pseudo-words or words to learn.")
    ] = None,
    keep: Annotated[
        int | None, Option(metavar="N", help="How many words huffman and bpe-unk treat apart.")
    ] = None,
    normalise: Annotated[str, Option(metavar="NAME", help="none, fold or thesis.")] = "fold",
) -> None:
    """Learn an encoding from text."""
    learned = fstlm.learn(texts, encoding, size=size, keep=keep, normalise=normalise)
    learned.save(output)
    log.info(
        "%s: %d units; the text takes %.3f a word, and %.2f%% of its words are unknown",
        *(output, len(learned.units), learned.fit.units_per_word, 100 * learned.fit.unknown_rate),
    )


def compile_encoding(
    encoding: Annotated[
        str, Argument(metavar="ENCODING", help="An encoding's or a model's folder.")
    ],
    symbols: Annotated[str, Option(metavar="SYMS", help="The words to cover.")],
    output: options.Output,
) -> None:
    """Compile an encoding into a transducer from words to units."""
    from fstlm.encoding.transducer import compile_transducer
    from fstlm.files import writing
    from fstlm.formats.symbol_tables import read_symbols

    transducer = compile_transducer(fstlm.Encoding.load(encoding), read_symbols(symbols))
    with writing(output) as file:
        file.write(transducer.write_to_string())


def compose(
    given: options.Input,
    encoding: options.EncodingFolder,
    output: options.Output,
    transducer: Annotated[
        str | None, Option(metavar="M.fst", help="From `compile`; by default one is made.")
    ] = None,
) -> None:
    """Compose word lattices with an encoding, into subword lattices."""
    from fstlm.pipeline.composing import open_transducer, subword_lattices
    from fstlm.pipeline.streams import Tally

    mapping, tally = (
        open_transducer(fstlm.Encoding.load(encoding), transducer, given.table),
        Tally(),
    )
    given.write(subword_lattices(given.weighed(), mapping, tally), output, "far")
    finish(tally)

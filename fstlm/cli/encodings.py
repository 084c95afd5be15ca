"""Commands that make and use encodings, mapping transducers and subword lattices."""

from functools import cache, partial
from itertools import chain
from typing import Annotated

from typer import Argument, Option

import fstlm
from fstlm.cli import options
from fstlm.cli.console import finish, log
from fstlm.cli.parallel_options import ShardOption, Spread, read_shard
from fstlm.errors import InputError

EncodingArgument = Annotated[
    str, Argument(metavar="ENCODING", help="An encoding or a model's folder.")
]


def learn(
    texts: options.Texts,
    output: options.Output,
    encoding: Annotated[
        str,
        Option(
            metavar="KIND",
            help="bpe, bpe-poisson, bpe-geometric, bpe-unk, char, unk, huffman, "
            "huffman-repeat-all, huffman-no-repeats, top-down, bottom-up, phonemes, table, "
            "transducer, or another tool's file.",
        ),
    ] = "bpe",
    size: Annotated[
        int | None, Option(metavar="N", help="How many merges, pseudo-words or words to learn.")
    ] = None,
    keep: Annotated[
        int | None, Option(metavar="N", help="How many frequent words to treat apart.")
    ] = None,
    normalise: Annotated[str, Option(metavar="NAME", help="none, fold or thesis.")] = "fold",
    using: Annotated[
        str | None, Option(metavar="FILE", help="The lexicon, table, transducer, vectors or model.")
    ] = None,
) -> None:
    """Learn an encoding from text."""
    learned = fstlm.learn(texts, encoding, size=size, keep=keep, normalise=normalise, using=using)
    learned.save(output)
    log.info(
        "%s: %d units; the text takes %.3f a word, and %.2f%% of its words are unknown",
        *(output, len(learned.units), learned.fit.units_per_word, 100 * learned.fit.unknown_rate),
    )


def encode(
    texts: options.Texts, encoding: options.EncodingFolder, output: options.Output = "-"
) -> None:
    """Write text as units, a line for each line, to estimate an n-gram model over them."""
    from fstlm.encoding.text import read_sentences
    from fstlm.files import writing

    loaded = fstlm.Encoding.load(encoding)
    segment = cache(lambda word: loaded.segment([word]))
    with writing(output) as file:
        for words in read_sentences(texts):
            file.write((" ".join(chain.from_iterable(map(segment, words))) + "\n").encode())


def export(encoding: EncodingArgument, output: options.Output = "-") -> None:
    """Write a BPE encoding's merges as codes for subword-nmt."""
    from fstlm.encoding.bpe import Merges
    from fstlm.encoding.external import as_codes
    from fstlm.files import writing

    loaded = fstlm.Encoding.load(encoding)
    if not isinstance(loaded.speller, Merges):
        raise InputError(f"{encoding}: is of the kind {loaded.kind}, and only bpe can be exported")
    if loaded.speller.whole:
        raise InputError(f"{encoding}: keeps words whole, which codes cannot say")
    if loaded.normaliser.name != "none":
        log.warning("these codes are for text that is normalised by %s", loaded.normaliser.name)
    with writing(output) as file:
        file.write(as_codes(loaded.speller))


def compile_encoding(
    encoding: EncodingArgument,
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
    spread: Spread,
    shard: ShardOption = None,
    transducer: Annotated[
        str | None, Option(metavar="M.fst", help="From `compile`; by default one is made.")
    ] = None,
) -> None:
    """Compose word lattices with an encoding, into subword lattices."""
    from fstlm.pipeline.compose import open_transducer, subword_lattices
    from fstlm.pipeline.streams import LatticeCounts

    mapping = open_transducer(fstlm.Encoding.load(encoding), transducer, given.table)
    work = partial(
        subword_lattices, transducer=mapping, jobs=spread.jobs, scheduler=spread.scheduler
    )
    (_, lattices), counts = (
        read_shard(given, shard, options.Input.weighed, False),
        LatticeCounts(),
    )
    with spread.journal(output, given, encoding=encoding, shard=shard) as journal:
        composed = journal.through(lattices, work) if journal else work(lattices)
        given.write(map(counts.count, composed), output, "far")
    finish(counts)

import pynini
import pytest

from fstlm import Lattice
from fstlm.encoding.composition import compose, spell_by_composition, split_subword_lattice
from fstlm.encoding.encoded_lattice import Dictionary
from fstlm.encoding.transducer import Transducer, compile_transducer
from tests.conftest import ENCODINGS, random_model
from tests.oracles import MARKS, Graph, strings_of

pytestmark = [pytest.mark.parametrize("kind", ENCODINGS), pytest.mark.usefixtures("either_kernels")]


def units_by_arc(spelled):
    spans = zip(spelled.first, spelled.length, strict=True)
    return [spelled.units[first : first + length].tolist() for first, length in spans]


def paths_of(fst):
    """Each path's words and units, with its least cost, as OpenFst lists them."""
    found, paths, table = {}, fst.paths(), fst.input_symbols()
    while not paths.done():
        words = tuple(w for w in map(table.find, paths.ilabels()) if w not in MARKS)
        key = words, tuple(label - 1 for label in paths.olabels() if label)
        found[key] = min(float(paths.weight()), found.get(key, 1e9))
        paths.next()
    return found


def expected_paths(graph, encoding):
    return {
        (words, tuple(unit for units in encoding.encode(words) for unit in units)): cost
        for words, cost in graph.strings().items()
    }


def test_transducer_and_dictionary_give_the_same_units(kind, sample):
    encoding = random_model(kind).encoding
    transducer, dictionary = Transducer(encoding), Dictionary(encoding)
    for lattice in [*(Graph.random(seed).lattice() for seed in range(30)), *sample[:5]]:
        composed = spell_by_composition(lattice, transducer)
        assert units_by_arc(composed) == units_by_arc(dictionary.spell(lattice))


def test_a_subword_lattice_keeps_the_words(kind):
    encoding = random_model(kind).encoding
    transducer = Transducer(encoding)
    for graph in map(Graph.random, range(30)):
        stored = compose(graph.lattice(), transducer).to_fst()
        assert paths_of(stored) == expected_paths(graph, encoding)
        words, spelling = split_subword_lattice(Lattice.from_fst(stored))
        assert strings_of(words) == graph.strings()
        assert units_by_arc(spelling) == units_by_arc(Dictionary(encoding).spell(words))


def test_a_compiled_transducer_serves_plain_openfst(kind):
    encoding = random_model(kind).encoding
    for graph in map(Graph.random, range(10)):
        mapping = compile_transducer(encoding, dict(graph.fst().input_symbols()))
        composed = pynini.compose(graph.fst(), mapping)
        assert paths_of(composed) == expected_paths(graph, encoding)

import gzip
import struct

import pynini
import pytest
import pywrapfst

from fstlm import InputError, read_lattices, write_lattices
from fstlm.formats.symbol_tables import read_symbols
from tests.conftest import SAMPLE
from tests.oracles import Graph, strings_of

pytestmark = pytest.mark.usefixtures("either_kernels")

GRAPHS = [Graph.random(seed) for seed in range(12)]


def read_text(tmp_path, text, symbols=None, **options):
    (tmp_path / "a.txt").write_text(text)
    (lattice,) = read_lattices(tmp_path / "a.txt", symbols, **options)
    return lattice


@pytest.mark.parametrize("layout", ["vector", "const"])
@pytest.mark.parametrize("arcs", ["identity", "to_log", "to_log64"])
def test_binary_files_that_openfst_wrote(tmp_path, layout, arcs):
    for graph in GRAPHS:
        fst = pywrapfst.convert(pywrapfst.arcmap(graph.fst(), map_type=arcs), layout)
        (tmp_path / "talk.3.fst.gz").write_bytes(gzip.compress(fst.write_to_string()))
        (lattice,) = read_lattices(tmp_path / "talk.3.fst.gz")
        assert (lattice.key, strings_of(lattice)) == ("talk.3", graph.strings())


@pytest.mark.parametrize("kind", ["sttable", "stlist"])
@pytest.mark.parametrize("count", [0, 1, 12])
def test_archives_that_openfst_wrote(tmp_path, kind, count):
    with pynini.Far(str(tmp_path / "a.far"), "w", far_type=kind) as far:
        for number, graph in enumerate(GRAPHS[:count]):
            far[f"{number:02}"] = graph.fst()
    found = [(int(each.key), strings_of(each)) for each in read_lattices(tmp_path / "a.far")]
    assert found == [(number, graph.strings()) for number, graph in enumerate(GRAPHS[:count])]


def test_openfst_reads_our_archives(tmp_path, sample):
    write_lattices(sample, tmp_path / "a.far")
    ours, theirs = pynini.Far(str(tmp_path / "a.far")), pynini.Far(str(SAMPLE / "sample.far"))
    for (key, fst), (same_key, original) in zip(ours, theirs, strict=True):
        assert key == same_key
        assert pynini.isomorphic(fst.set_input_symbols(None).set_output_symbols(None), original)
    assert ours.find("0042")


@pytest.mark.parametrize("format", ["far", "fst", "text"])
def test_what_is_written_reads_back(tmp_path, format):
    graphs = [*GRAPHS, Graph([], {0: 2}), Graph([], {})]
    write_lattices([g.lattice(str(n)) for n, g in enumerate(graphs, 1)], tmp_path / "out", format)
    found = [(each.key, strings_of(each)) for each in read_lattices(tmp_path / "out")]
    assert found == [(str(n), graph.strings()) for n, graph in enumerate(graphs, 1)]


def test_a_key_cannot_lead_out_of_the_folder(tmp_path):
    write_lattices([GRAPHS[0].lattice("../a/b")], tmp_path / "out", "fst")
    assert [path.parent for path in tmp_path.rglob("*.fst")] == [tmp_path / "out"]


@pytest.mark.parametrize("acceptor", [True, False])
def test_text_that_openfst_printed(tmp_path, acceptor):
    for graph in GRAPHS:
        text = graph.fst().print(acceptor=acceptor)
        assert strings_of(read_text(tmp_path, text)) == pytest.approx(graph.strings(), abs=1e-4)


@pytest.mark.parametrize(
    ("text", "format", "words", "cost"),
    [
        ("0 1 a 0.5\n1\n", None, "a", 0.5),
        ("0 1 a 2\n1\n", None, "a", 2),
        ("0\t1\ta 0.5\n1\n", None, "a", 0.5),
        ("0\t1\ta b\t0.5\n1\n", None, "a b", 0.5),
        ("0 1 a b\n1\n", None, "b", 0),
        ("0 1 1 1\n1 2 2 2\n2\n", None, "x y", 0),
        ("0 1 1 2\n1\n", "acceptor", "x", 2),
        ("0 1 1 2\n1\n", "transducer", "y", 0),
        ("0 1 2016\n1 2 a\n2\n", None, "2016 a", 0),
        ("\ufeff 7  9000000000 1 \r\n\r\n9000000000\t1e1", None, "x", 10),
        ("0 Infinity\n1 3.\n0 1 a a 1\n0 1 b b inf\n", None, "a", 4),
    ],
)
def test_text_dialects(tmp_path, text, format, words, cost):
    best = read_text(tmp_path, text, {1: "x", 2: "y"}, format=format).best()
    assert (best.text, best.cost) == (words, cost)


def test_four_columns_of_whole_numbers_get_a_warning(tmp_path, caplog):
    read_text(tmp_path, "0 1 1 2\n1\n")
    assert "--format transducer" in caplog.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 1 a 1.5\n1 2 b nan\n2\n", "line 2: expected a weight, not 'nan'"),
        ("0 1 a\n\n1 x b\n", "line 3: expected a state, not 'x'"),
        ("0 1 a\n1 2 b c d e\n", "line 2: an arc has 6 columns"),
        ("0 1 7\n1\n", "label 7 is not in the symbol table"),
        ("ein Mann\n", "is in no lattice format"),
    ],
)
def test_faults_in_text_are_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"a.txt: {cause}"):
        read_text(tmp_path, text, {1: "x"})


def test_a_broken_lattice_in_an_archive_costs_only_itself(tmp_path):
    graphs = [GRAPHS[0], Graph([(0, 1, "a", 1234.5)], {1: 0}), GRAPHS[1]]
    write_lattices([graph.lattice(str(n)) for n, graph in enumerate(graphs)], tmp_path / "a.far")
    data = (tmp_path / "a.far").read_bytes()
    (tmp_path / "a.far").write_bytes(data.replace(*(struct.pack("f", x) for x in (1234.5, 1e999))))
    assert not list(read_lattices(tmp_path / "a.far"))[1].arcs
    nan = struct.pack("f", float("nan"))
    (tmp_path / "a.far").write_bytes(data.replace(struct.pack("f", 1234.5), nan))
    first, broken, last = read_lattices(tmp_path / "a.far", keep_going=True)
    assert "a.far, lattice 1: state 0 has a weight that is NaN" in broken.error
    assert [strings_of(first), strings_of(last)] == [GRAPHS[0].strings(), GRAPHS[1].strings()]


def test_a_cut_archive_gives_what_it_has(tmp_path):
    (tmp_path / "a.far").write_bytes((SAMPLE / "sample.far").read_bytes()[:100_000])
    *whole, cut = read_lattices(tmp_path / "a.far", keep_going=True)
    assert len(whole) > 5 and not any(lattice.error for lattice in whole)
    assert f"lattice {len(whole) + 1:04}: the file is cut short at byte 100000" in cut.error


def test_numbered_files_come_in_order_and_a_gap_keeps_its_place(tmp_path):
    for number in (1, 2, 4, 5, 6, 7, 8, 9, 10, 11):
        (tmp_path / f"{number}.fst").write_text(f"0 1 w{number}\n1\n")
    (tmp_path / "words.txt").write_text("<eps> 0\n")
    lattices = list(read_lattices(tmp_path, keep_going=True))
    assert [lattice.key for lattice in lattices] == [str(n) for n in range(1, 12)]
    assert "file 3 is missing" in lattices[2].error
    assert lattices[9].best().text == "w10"


@pytest.mark.parametrize(
    "text", ["<eps> 0\nNew York 1\nö 2\n", "\ufeff0\t<eps> \r\n\r\n1\tNew York\r\n2 ö"]
)
def test_symbol_tables(tmp_path, text):
    (tmp_path / "syms").write_text(text)
    assert read_symbols(tmp_path / "syms") == {0: "<eps>", 1: "New York", 2: "ö"}


def test_a_binary_symbol_table(tmp_path):
    table = GRAPHS[0].fst().input_symbols()
    table.write(str(tmp_path / "syms"))
    assert read_symbols(tmp_path / "syms") == dict(table)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a 1\nb 1\n", "line 2: label 1 is both 'a' and 'b'"), ("a 1\nb\n", "line 2: expected a")],
)
def test_faults_in_symbol_tables(tmp_path, text, cause):
    (tmp_path / "syms").write_text(text)
    with pytest.raises(InputError, match=f"syms: {cause}"):
        read_symbols(tmp_path / "syms")

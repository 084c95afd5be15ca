from xml.etree import ElementTree

import pytest

import fstlm
from fstlm.encoding.composition import compose
from fstlm.encoding.transducer import Transducer
from tests.oracles import Graph

SVG = "{http://www.w3.org/2000/svg}"


def labels(lattice):
    """Each arc's label, and whether it is marked."""
    groups = ElementTree.fromstring(lattice._repr_svg_()).iter(f"{SVG}g")
    arcs = [group for group in groups if group.get("class") == "edge"]
    return [(a.findtext(f"{SVG}text"), "stroke-width" in a.find(f"{SVG}path").attrib) for a in arcs]


def test_words_stay_text():
    words = ["[", "\\", "\\N", "</w>", "<b>", '"', '\\"', "&amp;", "a b", "<script>", "a:b", "{"]
    lattice = Graph.sausage([[word] for word in words]).lattice('<k"\\>')
    assert sorted(labels(lattice)) == sorted((word, True) for word in words)


def test_a_large_lattice_is_pruned_and_its_best_path_marked(sample):
    arcs = labels(sample[2])
    assert 30 < len(arcs) <= 40 < sample[2].arcs
    marked = [label.split(" / ")[0] for label, is_marked in arcs if is_marked]
    assert sorted(marked) == sorted(sample[2].best().words)


def test_a_subword_lattice_shows_words_and_units(demo):
    lattice = compose(Graph.sausage([["Hausboot"]]).lattice(), Transducer(demo.encoding))
    first, *rest = demo.encoding.spell("Hausboot")
    expected = [f"Hausboot : {first}", *(f"ε : {unit}" for unit in rest)]
    assert sorted(label for label, _ in labels(lattice)) == sorted(expected)


@pytest.mark.parametrize(
    ("name", "magic"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"dig")]
)
def test_the_name_chooses_the_format(tmp_path, name, magic):
    fstlm.draw(Graph([], {}).lattice(), tmp_path / f"a.{name}")
    assert (tmp_path / f"a.{name}").read_bytes().startswith(magic)

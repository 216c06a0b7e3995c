"""Small input that stands for much: the work is linear in it, or it is refused."""

import json
import tracemalloc

import pytest
from pydantic import ValidationError

from fabricmap.config import load_config
from fabricmap.engines.slurm.params import SlurmParams
from fabricmap.engines.slurm.reading import read_file
from fabricmap.errors import BadInput
from fabricmap.inputs.documents import line_of, parse_yaml
from fabricmap.inputs.text import Text
from fabricmap.requests.allow import check_allowed
from fabricmap.requests.resolve import Request, parse_request, resolve
from tests.test_limits import MODEL, capped

pytestmark = pytest.mark.fault("D28")


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def topologies(count):
    each = {"plugin": "topology/tree", "nodes": ["n[1-500000]"]}
    return {"topologies": {f"t{number}": dict(each) for number in range(count)}}


def test_topologies_are_held_to_one_limit_together(fabricmap, write):
    request = {"provider": {"name": "test"}, "engine": {"name": "slurm", "params": topologies(10)}}
    status, _, err = fabricmap("render", write("request.json", json.dumps(request)))
    assert status == 2 and "5,000,000 nodes in all, over the limit of 1,000,000" in err


def test_a_host_list_is_checked_without_making_its_names():
    SlurmParams.parse({})
    assert peak_bytes(lambda: SlurmParams.parse(topologies(2))) < 10**6


def test_a_topology_file_is_held_to_one_limit_as_a_whole():
    entry = "- {topology: t%d, tree: {switches: [{switch: s, nodes: 'n[1-500000]'}]}}\n"
    assert read_file(entry % 0, yaml=True)
    assert not read_file("".join(entry % number for number in range(5)), yaml=True)


def test_placing_a_fault_keeps_nothing_of_the_document():
    text = Text("f", '{"nodes": [' + "1," * 30_000 + '1],\n"nonsense": 1}')

    def refuse():
        with pytest.raises(BadInput, match="line 2: nonsense: unknown key"):
            parse_request(text)

    Request.parse({})
    assert peak_bytes(refuse) < 20 * len(text.content)


@pytest.mark.parametrize(
    ("place", "line"),
    [(["b"], 3), (["b", 1], 5), (["b", 1, "c"], 6), (["b", 7], 3), (["a", "x"], 1), (["z"], None)],
)
def test_a_fault_is_placed_at_its_value_or_the_nearest_above(place, line):
    assert line_of(Text("f", "a:\n  c: [b, {b: 1}]\nb:\n- [c]\n- a: c\n  c: 1\n"), place) == line


@pytest.mark.parametrize(
    "nodes", [[{"x": 1}] * 999, [{"region": "r", "instances": dict.fromkeys("abcdefgh", 1)}]]
)
def test_validation_stops_at_the_first_bad_item(nodes):
    with pytest.raises(ValidationError) as caught:
        Request.model_validate({"nodes": nodes})
    assert caught.value.error_count() == 1


def test_many_merges_are_read_within_the_cap(write):
    merges = ",".join(f"{{k{number}: 1}}" for number in range(150_000))
    done = capped(write("request.yaml", f"<<: [{merges}]"))
    assert done.returncode == 2 and "unknown key" in done.stderr


def test_the_first_merge_wins_and_a_mappings_own_key_beats_it():
    assert parse_yaml(Text("f", "{a: 0, <<: [{a: 1, b: 1}, {b: 2, c: 2}]}")) == {
        "a": 0,
        "b": 1,
        "c": 2,
    }


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        ("".join(f"%TAG !t{n}! x\n" for n in range(101)) + "---\na: 1", "100 %TAG"),
        (f"a: &a\n  ? {'k' * 10**6}\n  : 1\nb: [{'*a,' * 400}]", "5,000,000 values"),
    ],
    ids=["directives", "long-key"],
)
def test_yaml_that_grows_is_refused(content, limit):
    with pytest.raises(BadInput, match=limit):
        parse_yaml(Text("f", content))


@pytest.mark.parametrize(
    ("name", "labels"), [("s" * 900, 0), ("s", 100)], ids=["long-name", "many-labels"]
)
def test_what_a_model_repeats_for_each_node_counts(fabricmap, write, name, labels):
    switches = {name: {"labels": {f"k{number}": "v" for number in range(labels)}}}
    model = {"switches": switches, "blocks": [{"switch": name, "nodes": ["n[1-400000]"]}]}
    status, _, err = fabricmap("render", *MODEL, write("model.json", json.dumps(model)))
    assert status == 2 and "repeated for each node" in err


def test_repeating_the_configured_hosts_lists_them_twice_not_once_for_each(write):
    provider = {"name": "oci-imds", "params": {"hosts": "n[1-100000]"}}
    settings = {"provider": provider["name"], "providerParams": provider["params"]}
    config = load_config(write("config.yaml", settings))
    work = resolve(config, Request.parse({"provider": provider, "engine": {"name": "graph"}}))
    check_allowed(config, work)  # hours, when quadratic
    assert next(iter(work.sources.values())).settings.hosts == "n[1-100000]"

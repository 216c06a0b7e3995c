"""Every provider that lists instances treats the same oddities in the same way."""

import json
from random import Random

import pytest

from fabricmap import registry
from fabricmap.backends.context import Context
from fabricmap.errors import BadInput, Transient
from fabricmap.graph import Graph, Instance
from fabricmap.inputs.text import Text
from fabricmap.plugin.accelerator import add_domains
from fabricmap.plugin.accelerator.params import AcceleratorParams
from fabricmap.plugin.listings.provider import ListingProvider, Page
from fabricmap.plugin.provider import ProviderParams, Scope

NIL = "00000000-0000-0000-0000-000000000000"
TIERS = ("leafgroup", "superpod", "fabric")


def aws(rows, more):
    records = [
        {"InstanceId": id_, "NetworkNodes": [s for s in path[::-1] if s], "CapacityBlockId": domain}
        for id_, path, domain in rows
    ]
    return {"Instances": records, "NextToken": more}


def gcp(rows, more):
    def place(path):
        return {
            "physicalHostTopology": dict(zip(("subblock", "block", "cluster"), path, strict=True))
        }

    items = [{"name": id_, "resourceStatus": place(path)} for id_, path, _ in rows]
    return {"items": items, "nextPageToken": more}


def oci(rows, more):
    keys = ("instanceId", "localBlockId", "networkBlockId", "hpcIslandId", "gpuMemoryFabricId")
    items = [dict(zip(keys, (id_, *path, domain), strict=True)) for id_, path, domain in rows]
    return {"data": {"items": items}, "opc-next-page": more}


def oci_imds(rows, _):
    tiers = ("customerLocalBlock", "customerNetworkBlock", "customerHPCIslandId")
    keys = (*tiers, "customerGpuMemoryFabric")
    return "".join(
        f"{id_}: {line}\r\n"
        for id_, path, domain in rows
        for line in json.dumps(
            {"rdmaTopologyData": dict(zip(keys, (*path, domain), strict=True))}, indent=1
        ).splitlines()
    )


def nebius(rows, more):
    items = [
        {
            "metadata": {"id": id_},
            "spec": {"nvl_instance_group_id": domain},
            "status": {"infiniband_topology_path": {"path": path[::-1]}},
        }
        for id_, path, domain in rows
    ]
    return {"items": items, "next_page_token": more}


def nscale(rows, _):
    keys = ("server_id", "network_node_path", "block_id")
    return [dict(zip(keys, (id_, path[::-1], domain), strict=True)) for id_, path, domain in rows]


def lambdai(rows, more):
    data = [
        {
            "id": id_,
            "networkPath": [{"id": switch or None} for switch in path],
            "nvlink": {"domain_id": domain, "clique_id": 1},
        }
        for id_, path, domain in rows
    ]
    return {"data": data, "page_token": more}


def nodes(rows, more):
    def labels(path, domain):
        tiers = zip(TIERS, path, strict=True)
        found = {f"ib.coreweave.cloud/{tier}": value or "no-imds-data" for tier, value in tiers}
        return found | {"nvidia.com/gpu.clique": domain}

    items = [{"metadata": {"name": id_, "labels": labels(*place)}} for id_, *place in rows]
    return {"items": items, "metadata": {"continue": more}}


FORMATS = {
    "aws": aws,
    "gcp": gcp,
    "oci": oci,
    "oci-imds": oci_imds,
    "nebius": nebius,
    "nscale": nscale,
    "lambdai": lambdai,
    "kubernetes": nodes,
    "coreweave": nodes,
}


def providers(*but):
    return pytest.mark.parametrize("name", [name for name in FORMATS if name not in but])


def saved(name, *rows, more=None):
    """A row is `ID LEAF/SPINE/ROOT [DOMAIN]`."""
    split = ([*row.split(), ""][:3] for row in rows)
    document = FORMATS[name]([(id_, path.split("/"), dom) for id_, path, dom in split], more)
    return document if isinstance(document, str) else json.dumps(document)


def parse(name, *rows, more=None, **params):
    if name == "kubernetes":
        params["topologyLabels"] = [f"ib.coreweave.cloud/{tier}" for tier in TIERS]
    kind = registry.load("provider", name)
    provider = kind(kind.Params.parse({"input": "saved", **params}), Context())
    return provider.parse(Text("saved", saved(name, *rows, more=more)))


def about(graph, kind):
    return [node for each in graph.findings if each.kind == kind for node in each.nodes]


@pytest.mark.fault("D19")
@providers()
def test_a_placeholder_is_no_switch_and_no_domain(name):
    rows = "a l/s/r d", "b null/NULL/None null", f"c no-imds-data/unknown/{NIL} {NIL}"
    graph = parse(name, *rows, "e tbd/TBD/tbd tbd", ignoreValues=["TBD"])
    assert [(each.path, each.domain) for each in graph.instances[1:]] == [((), "")] * 3
    assert graph.instances[0] == parse(name, rows[0]).instances[0]
    assert parse(name, "e tbd/s/r").instances[0].path[0].startswith("tbd")


@pytest.mark.fault("D19")
def test_a_placeholder_is_no_rack_and_hides_no_missing_ultraserver():
    listed = [
        Instance("a", domain="f", subdomain="f.null"),
        Instance("b", "", (), "n/a", "r"),
    ]
    assert [each[3:5] for each in discover(listed).instances] == [("f", ""), ("", "")]
    record = {"InstanceId": "a", "InstanceType": "p6e-gb200.36xlarge", "CapacityBlockId": "null"}
    whole = record | {"InstanceId": "b", "CapacityBlockId": "cr-1"}
    kind = registry.load("provider", "aws")
    graph = kind(kind.Params(), Context()).parse(Text("saved", json.dumps([record, whole])))
    assert about(graph, "no-domain") == ["a"]


@pytest.mark.fault("D19", "D21")
def test_a_second_source_of_domains_has_placeholders_and_pages_too(write):
    rows = "a l/s/r x.1", "b l/s/r no-imds-data", "c l/s/r tbd"
    params = {
        "source": "kubernetes-label",
        "kubernetesLabel": {"key": "nvidia.com/gpu.clique"},
        "input": write("nodes.json", saved("kubernetes", *rows, more="t")),
    }
    listed = Graph.of(map(Instance, "abc"))
    graph = add_domains(listed, AcceleratorParams.parse(params), Context(), ["tbd"])
    assert [each.domain for each in graph.instances] == ["x.1", "", ""]
    assert graph.is_partial


@pytest.mark.fault("D20")
@providers()
def test_each_tier_keeps_its_number(name):
    graph = parse(name, "a l/s/r", "b null/s/r", "c null/s/r", "d k/null/r", "e k/null/r")
    a, b, c, d, e = (each.path for each in graph.instances)
    assert a[1:] == b[1:] == c[1:] and len({a[0], b[0], c[0], d[0]}) == 4
    assert d == e and d[1] != a[1] and d[2:] == a[2:] and len(a) == 3
    assert about(graph, "missing-tier") == ["b", "c", "d", "e"]


@pytest.mark.fault("D20")
@providers("aws")  # its list cannot leave a place empty
def test_an_empty_tier_is_a_gap_unless_every_instance_has_it(name):
    assert [len(each.path) for each in parse(name, "a l/s/r", "b /s/r").instances] == [3, 3]
    shallow = parse(name, "a /s/r", "b /s/r")
    assert len({each.path for each in shallow.instances}) == 1 and len(shallow.parents) == 2
    assert not about(shallow, "missing-tier")


@pytest.mark.fault("D21")
@providers("kubernetes", "coreweave")  # a label's value names a switch only with those above it
def test_a_tier_that_a_neighbour_names_is_taken_from_it(name):
    graph = parse(name, "a l/s/r", "b k/s/", "c l/null/r")
    assert [each.path for each in graph.instances] == [tuple("lsr"), tuple("ksr"), tuple("lsr")]
    assert about(graph, "missing-tier") == ["b", "c"]


@pytest.mark.fault("D21")
@providers()
def test_a_top_tier_that_nobody_names_is_reported(name):
    graph = parse(name, "a l/s/r", "b k/t/null")
    assert len(graph.by_id["b"].path) == 2 and about(graph, "missing-tier") == ["b"]


@pytest.mark.fault("D21")
@providers()
def test_a_repeat_counts_once_unless_it_disagrees(name):
    graph = parse(name, "a l/s/r d", "b k/s/r", "a l/s/r d")
    assert graph.instances == parse(name, "a l/s/r d", "b k/s/r").instances
    assert about(graph, "repeated") == ["a"]
    with pytest.raises(BadInput, match=r"saved: .*'a' is listed twice"):
        parse(name, "a l/s/r", "a k/s/r")


@pytest.mark.fault("D21")
@providers("oci-imds", "nscale")  # they have no page tokens
def test_one_page_of_several_is_taken_with_a_finding(name):
    whole, page = parse(name, "a l/s/r"), parse(name, "a l/s/r", more="t")
    assert page.instances == whole.instances and page.is_partial and not whole.is_partial


def discover(*pages):
    class Listed(ListingProvider):
        def fetch_pages(self, scope):
            return map(Page, pages)

    return Listed(ProviderParams(), Context()).discover(Scope())


@pytest.mark.fault("D21")
def test_pages_that_disagree_are_asked_for_again_and_a_fuller_record_wins():
    placed = Instance("a", path=("l", "s"), domain="d")
    assert discover([Instance("a")], [placed]).instances == (placed,)
    for other in (Instance("a", path=("k", "s")), Instance("b", path=("l", "t"))):
        with pytest.raises(Transient, match=r"listed twice|two places"):
            discover([placed], [other])


@pytest.mark.fault("D20")
@pytest.mark.parametrize("seed", range(30))
def test_no_gaps_in_a_true_tree_make_it_contradict_itself(seed):
    random = Random(seed)
    truth = {f"n{n:02}": tuple(f"t{t}-{n >> t + 1}" for t in range(4)) for n in range(32)}
    listed = [
        Instance(id_, path=tuple(switch if random.random() < 0.6 else "" for switch in path))
        for id_, path in truth.items()
    ]
    graph = discover(listed)
    assert graph == discover(listed[::-1])
    for given, found in zip(listed, graph.instances, strict=True):
        assert all(found.path[tier] == switch for tier, switch in enumerate(given.path) if switch)
        for switch, true in zip(found.path, truth[found.id], strict=False):
            assert switch == true or "-tier" in switch

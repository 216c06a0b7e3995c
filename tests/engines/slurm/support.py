"""Graphs and runs that the Slurm and Slinky tests share."""

from hypothesis import Phase, settings
from hypothesis import strategies as st

from fabricmap.backends.context import Context
from fabricmap.config.model import Guard
from fabricmap.engines.slurm import SlurmEngine
from fabricmap.engines.slurm.layout import Layout, Site
from fabricmap.engines.slurm.reading import read_file
from fabricmap.engines.slurm.writing import write_file
from fabricmap.graph import Graph, Instance
from fabricmap.graph.hostlist import compress, expand
from fabricmap.graph.join import Node, join
from fabricmap.publishing.reconcile import assess, assess_withdrawal, converge

TREE, BLOCK, FLAT = "topology/tree", "topology/block", "topology/flat"
TOPOGRAPH_BANNER = f"\n{'#' * 63}\n# Slurm's topology file\n# topology/x plugin\n{'#' * 63}\n"


def graph_of(*racks, **options):
    """Each rack is `NODES PATH [DOMAIN [SUBDOMAIN]]`; a path is `leaf<spine`, or `-`."""
    instances = []
    for rack in racks:
        nodes, path, domain, subdomain = [*rack.split(), "", ""][:4]
        switches = () if path == "-" else tuple(path.split("<"))
        instances += [
            Instance(f"i-{name}", "", switches, domain, subdomain, (name,))
            for name in expand(nodes)
        ]
    return Graph.of(instances, **options)


def slurm_engine(**params):
    return SlurmEngine(SlurmEngine.Params.parse(params), Context())


def rendered(graph, **params):
    return slurm_engine(**params).render(graph, SlurmEngine.State())


def relaid(graph, before, *, down="", held="", full_blocks=False, **params):
    """The file that follows the file `before`, when the nodes `down` have no machine."""
    parsed, yaml = SlurmEngine.Params.parse(params), "topologies" in params
    names = {*(each.names[0] for each in graph.instances), *expand(down), *expand(held)}
    site = Site(
        join(graph, [Node(name) for name in sorted(names)]),
        previous=read_file(before, yaml=yaml),
        held=expand(held),
        absent=set(expand(down)),
        powered_down=bool(down),
        full_blocks=full_blocks,
    )
    return write_file(Layout(graph, parsed, site).topologies, yaml=yaml)


def lines(text):
    return [line for line in text.splitlines() if not line.startswith("#")]


def row(text):
    """A block file as `name=nodes ... sizes`, with `-` for padding."""
    topology = read_file(text, yaml=False)["default"]
    blocks = [f"{b.name}={compress(b.nodes)}" if b.nodes else "-" for b in topology.blocks]
    return " ".join([*blocks, ",".join(map(str, topology.sizes))])


class Target:
    """Publishes as the pipeline does, and remembers what is owned, in `store` if one is shared."""

    def __init__(self, engine, store=None):
        self.engine, self._store = engine, {} if store is None else store

    @property
    def owned(self):
        return self._store.get("owned", {})

    @owned.setter
    def owned(self, owned):
        self._store["owned"] = owned

    def plan(self, graph):
        return assess(self.engine, graph, self.owned, Guard()).plan

    def publish(self, graph, guard=True):
        return self._run(
            lambda owned: assess(self.engine, graph, owned, Guard() if guard else None)
        )

    def plan_unpublish(self):
        return assess_withdrawal(self.engine, self.owned).plan

    def unpublish(self, forced=False):
        return self._run(lambda owned: assess_withdrawal(self.engine, owned, forced=forced))

    def _run(self, look):
        result, self.changes = converge(self.engine, look, self.owned, self._remember)
        if not result.plan.hold:
            self._remember(result.plan.owned)
        return result

    def _remember(self, owned):
        self.owned = owned


def examples(count):
    """With no shrinking, which takes minutes on these graphs."""
    return settings(max_examples=count, phases=[Phase.generate])


NODES = expand("n[1-12],n[08-09],gpu,gpu[1-2],7,010,x[1-2]-ib,h.example.com,no")
AWKWARD = [
    *("a b", "a#b", "a,b", "a[1]", "a\\", 'a"', '"a"', "a\nb", "é", "it's", "a=b", "=a", "a:b"),
    *("A", "a", "s1", "s01", "s1-nodes", "no-topology", "fabricmap-root", "x" * 64, "x" * 65),
    *("9" * 19, "9" * 20, "s" + "9" * 25, "010", "1e3", "1.50", "true", "yes", "null", "~", "-5"),
    *(
        "(null)",
        "NONE",
        "ALL",
        "a{1}",
        "*",
        "%c",
        "0x1F",
        "inf",
        "é" * 33,
        "block001",
        "d/1",
        "d/2",
    ),
]
_IDS = st.sampled_from(AWKWARD) | st.text(min_size=1, max_size=4)


@st.composite
def graphs(draw):
    """Any forest over some of NODES: odd ids, mixed depth, nodes on any tier or on none."""
    paths = [()]
    for id_ in draw(st.lists(_IDS, min_size=1, max_size=8, unique=True)):
        paths.append((id_, *draw(st.sampled_from(paths))))
    domains = draw(st.lists(_IDS, min_size=1, max_size=4))
    subdomains = st.sampled_from(draw(st.sampled_from([[""], ["", "a", "b/1", "b/2"]])))
    instances = []
    for name in draw(st.lists(st.sampled_from(NODES), min_size=1, unique=True)):
        domain = draw(st.sampled_from([*domains, ""] if instances else domains))
        subdomain = domain and draw(subdomains)
        path = draw(st.sampled_from(paths[::-1]))
        instances.append(Instance(f"i-{name}", "", path, domain, subdomain, (name,)))
    display = draw(st.dictionaries(st.sampled_from([path[0] for path in paths[1:]]), _IDS))
    return Graph.of(instances, switch_names=display)


_SIZES = st.sampled_from([[], [], [1], [2], [2, 4], [3, 12], [2, 4, 16]])
tree_params = st.builds(dict, commonRoot=st.booleans())
block_params = st.builds(dict, plugin=st.just(BLOCK), blockSizes=_SIZES)
yaml_params = st.builds(
    lambda sizes, default: {
        "topologies": {
            "t": {"plugin": TREE, "nodes": NODES, "clusterDefault": default},
            "b 1": {"plugin": BLOCK, "nodes": NODES, "blockSizes": sizes},
            "no": {"plugin": FLAT},
        }
    },
    _SIZES,
    st.booleans(),
)

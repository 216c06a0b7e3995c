"""The base class of providers whose source lists instances, each with its own switch path."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import pairwise, zip_longest
from typing import ClassVar, NamedTuple

from fabricmap.errors import BadInput, Transient
from fabricmap.graph import Finding, Graph, Instance
from fabricmap.graph.model import PARTIAL
from fabricmap.inputs.documents import parse_json
from fabricmap.inputs.text import Text
from fabricmap.limits import MAX_NODES, MAX_TIERS
from fabricmap.plugin.listings.records import Fault, Record
from fabricmap.plugin.placeholders import Placeholders
from fabricmap.plugin.provider import P, Provider, Scope

Path = tuple[str, ...]

_INFERRED = (
    "the source leaves out a switch tier for these nodes, so it is copied from "
    "other nodes on the same switch"
)
_ALONE = "the source leaves out a switch tier for these nodes, so a made-up switch stands in for it"
_ROOTLESS = "the source leaves out the top tier, so these nodes are in a tree of their own"
_EFFECTS = {
    _INFERRED: "Jobs are placed as if the source had named it, so nothing needs doing",
    _ALONE: "Jobs still run there, but the scheduler cannot tell which nodes share the real switch",
    _ROOTLESS: "A job may be unable to use them together with other nodes. Check the source",
}


def without_repeated_tiers(path: Iterable[str]) -> Path:
    """Return the path without any switch that only repeats the one below it."""
    kept: list[str] = []
    below = ""
    for switch in path:
        if not switch or switch != below:
            kept.append(switch)
            below = switch or below
    if len(kept) > MAX_TIERS:
        raise BadInput(f"{len(kept)} tiers are over the limit of {MAX_TIERS}")
    return tuple(kept) if below else ()


def complete_paths(instances: list[Instance]) -> tuple[list[Instance], list[Finding]]:
    """Fill the gaps in the instances' paths, so that each switch stays in its tier.

    A gap is filled with the switch that other instances name there, or else with a made-up switch.
    A tier that no instance has is not a gap, and makes the tree one tier shallower.
    """
    listed = {instance.path for instance in instances} - {()}
    tiers = sorted({tier for path in listed for tier, switch in enumerate(path) if switch})
    dense = {path: _up_to_its_top(path, tiers) for path in listed}
    reported = {switch for path in listed for switch in path}

    def with_leaf(instance: Instance) -> Path:
        path = dense.get(instance.path, ())
        return (_own_unit(instance.id, 0), *path[1:]) if path and not path[0] else path

    starts = [with_leaf(instance) for instance in instances]
    whole = _with_tops(_without_gaps(set(starts) - {()}, len(tiers)))
    completed = []
    nodes_with = defaultdict(list)
    for instance, start in zip(instances, starts, strict=True):
        path = whole.get(start, ())
        completed.append(instance if path == instance.path else instance._replace(path=path))
        name = instance.names[0] if instance.names else instance.id
        if path != dense.get(instance.path, ()):
            nodes_with[_INFERRED if reported.issuperset(path) else _ALONE].append(name)
        elif path and not instance.path[-1] and tiers[len(path) - 1] < tiers[-1]:
            nodes_with[_ROOTLESS].append(name)
    findings = [
        Finding.about("missing-tier", why, nodes, _EFFECTS[why])
        for why, nodes in nodes_with.items()
    ]
    return completed, findings


def _up_to_its_top(path: Path, tiers: list[int]) -> Path:
    """Return the given tiers of a path, up to the highest one that names a switch."""
    top = max(tier for tier, switch in enumerate(path) if switch)
    return tuple(path[tier] for tier in tiers if tier <= top)


def _without_gaps(paths: set[Path], depth: int) -> dict[Path, Path]:
    """Map each path to a copy in which every gap above the leaf is filled."""
    filled = {path: path for path in paths}
    for tier in range(1, depth):
        if gapped := [key for key, path in filled.items() if path[tier : tier + 1] == ("",)]:
            parents = _parents(filled.values())
            for key in gapped:
                path = filled[key]
                switch = parents.get(path[tier - 1]) or _own_unit(path[tier - 1], tier)
                filled[key] = (*path[:tier], switch, *path[tier + 1 :])
    return filled


def _with_tops(paths: Mapping[Path, Path]) -> dict[Path, Path]:
    """Extend each path upwards with the parents that other paths name."""
    parents, whole = _parents(paths.values()), {}
    for key, path in paths.items():
        # Stop at a cycle or at too many tiers. `Graph.of` reports both as errors later.
        while (above := parents.get(path[-1])) and above not in path and len(path) <= MAX_TIERS:
            path += (above,)
        whole[key] = path
    return whole


def _parents(paths: Iterable[Path]) -> dict[str, str]:
    """Return each switch's parent, sorted so that a contradiction always gives one message."""
    return dict(sorted({pair for path in paths for pair in pairwise(path) if all(pair)}))


def _own_unit(below: str, tier: int) -> str:
    """Name a made-up switch after what is below it, so that no other change renames it."""
    return f"{below.removesuffix(f'-tier{tier - 1}')}-tier{tier}"


class Page(NamedTuple):
    """One page of a vendor's listing.

    Attributes:
        instances: The page's instances. In a path, "" stands for a tier that the vendor omits.
        more: For saved output only, the name of the vendor's key that shows that later pages exist.
    """

    instances: Iterable[Instance] = ()
    findings: Iterable[Finding] = ()
    more: str = ""


class ListingProvider(Provider[P]):
    """The base class of a provider whose source lists instances.

    A subclass implements `fetch_pages`, and `read_pages` for saved output. This class drops
    placeholders, merges repeated instances, fills gaps in paths, and reports saved output that
    lacks its later pages. If a live answer contradicts itself, it raises Transient, so that the
    discovery is retried.

    Attributes:
        api: What messages call the source.
        id_pattern: A regular expression that matches this cloud's instance ids.
        save_with: The command that prints every page, for messages to suggest.
    """

    api: ClassVar[str] = "the source"
    id_pattern: ClassVar[str] = ""
    save_with: ClassVar[str] = "the vendor's tool"

    @abstractmethod
    def fetch_pages(self, scope: Scope) -> Iterable[Page]:
        """Yield every page in scope, or raise an error.

        Include the running instances that have no topology.
        """

    def read_pages(self, text: Text) -> Iterable[Page]:
        """Yield the pages in saved output, in order."""
        raise BadInput("this provider reads no saved input")

    @cached_property
    def placeholders(self) -> Placeholders:
        return Placeholders(self.params.ignore_values)

    def discover(self, scope: Scope) -> Graph:
        # Pages are read at different moments, so a contradiction may be gone on the next try.
        return self._assemble(self.fetch_pages(scope), lambda why: Transient(f"{self.api}: {why}"))

    def parse(self, text: Text) -> Graph:
        pages = list(self.read_pages(text))
        if pages and pages[-1].more:
            pages.append(Page(findings=[one_page_only(text, pages[-1].more, self.save_with)]))
        graph = self._assemble(pages, text.fault)
        if not graph.instances:
            raise text.fault(f"lists no running instance; is it the output of {self.save_with}?")
        return graph

    def _assemble(self, pages: Iterable[Page], fault: Fault) -> Graph:
        listed: list[Instance] = []
        findings: list[Finding] = []
        for page in pages:
            listed += page.instances
            findings += page.findings
            if len(listed) > MAX_NODES:
                raise fault(f"lists more than the limit of {MAX_NODES:,} instances")
        try:
            instances, repeats = _merge_repeats(_without_placeholders(listed, self.placeholders))
            instances, gaps = complete_paths(instances)
            return Graph.of(instances, [*findings, *repeats, *gaps], id_pattern=self.id_pattern)
        except BadInput as error:
            raise fault(str(error)) from None


def one_page_only(text: Text, key: str, command: str) -> Finding:
    """Return the finding for saved output that lacks its later pages."""
    return Finding(
        PARTIAL,
        f"{text.origin} has the page token {key}, so later pages are missing. The nodes on those "
        "pages keep the places that they have, but new ones get none. To mend that, save every "
        f"page of {command}",
    )


def _without_placeholders(listed: list[Instance], placeholders: Placeholders) -> Iterator[Instance]:
    @cache
    def path_of(path: tuple[str, ...]) -> tuple[str, ...]:
        return without_repeated_tiers("" if switch in placeholders else switch for switch in path)

    domain_of = cache(placeholders.domain)
    for instance in listed:
        domain, subdomain = domain_of(instance.domain), instance.subdomain
        if subdomain and (not domain or subdomain.removeprefix(f"{domain}.") in placeholders):
            subdomain = ""
        path = path_of(tuple(instance.path))
        same = (path, domain, subdomain) == (instance.path, instance.domain, instance.subdomain)
        yield instance if same else instance._replace(path=path, domain=domain, subdomain=subdomain)


def _merge_repeats(listed: Iterable[Instance]) -> tuple[list[Instance], list[Finding]]:
    """Merge the records of an instance that is listed more than once.

    One record may say more than another, but a contradiction raises BadInput.
    """
    by_id: dict[str, Instance] = {}
    repeated = {}
    for instance in listed:
        if (first := by_id.get(instance.id)) is None:
            by_id[instance.id] = instance
            continue
        pairs = list(zip_longest(_place(first), _place(instance), fillvalue=""))
        if any(one and other and one != other for one, other in pairs):
            raise BadInput(f"instance {instance.id!r} is listed twice, in different places")
        domain, *path = (one or other for one, other in pairs)
        subdomain = first.subdomain or instance.subdomain
        by_id[first.id] = first._replace(path=tuple(path), domain=domain, subdomain=subdomain)
        repeated[first.id] = first.names[0] if first.names else first.id
    problem = "these instances are listed more than once, and count once"
    advice = "Jobs are not affected"
    findings = [Finding.about("repeated", problem, repeated.values(), advice)] if repeated else []
    return list(by_id.values()), findings


def _place(instance: Instance) -> tuple[str, ...]:
    return (instance.domain, *instance.path)


class JsonPage(Record):
    """One page of a JSON API's answer.

    Attributes:
        listed_under: The key that holds the list of records.
        token_key: The key that holds the token of the next page.
    """

    listed_under: ClassVar[str]
    token_key: ClassVar[str] = ""

    @abstractmethod
    def instances(self, region: str = "") -> Iterator[Instance]:
        """Yield the running instances on this page."""

    def next_token(self) -> str:
        """Return the token of the next page, or "" if this page is the last."""
        return ""

    @classmethod
    def saved(cls, text: Text, command: str) -> Iterator[Page]:
        """Read saved output of `command`: one page, a list of pages, or a list of records."""
        data = parse_json(text)
        if not isinstance(data, list):
            data = [data]
        elif not any(isinstance(item, dict) and cls.listed_under in item for item in data):
            data = [{cls.listed_under: data}]
        for item in data:
            page = cls.read(item, lambda why: text.fault(f"not the output of {command}: {why}"))
            yield Page(page.instances(), more=cls.token_key if page.next_token() else "")


def regions_of(scope: Scope, configured: Sequence[str]) -> list[str]:
    """Return the regions to list.

    These are the request's regions. The configured ones are added if the request names none, or has
    nodes without a region.
    """
    regions = {region.strip() for region in scope.nodes} or {""}
    return sorted((regions | set(configured) if "" in regions else regions) - {""})

"""The skeleton of every provider that lists instances, each with its own place."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import zip_longest
from typing import ClassVar, NamedTuple

from fabricmap.errors import BadInput, Transient
from fabricmap.graph import Finding, Graph, Instance
from fabricmap.graph.model import PARTIAL
from fabricmap.inputs.documents import parse_json
from fabricmap.inputs.text import Text
from fabricmap.limits import MAX_NODES
from fabricmap.providers.base import P, Provider, Scope
from fabricmap.providers.placeholders import Placeholders
from fabricmap.providers.records import Fault, Record
from fabricmap.providers.tiers import complete_paths, without_echoes


class Page(NamedTuple):
    """Some instances, as the vendor tells them. In a path, "" stands for a tier that it omits."""

    instances: Iterable[Instance] = ()
    findings: Iterable[Finding] = ()
    more: str = ""  # saved output only: the vendor's key that says later pages exist


class ListingProvider(Provider[P]):
    """Write `fetch_pages`, and `read_pages` for saved output.

    This class does the rest: it drops placeholders, merges repeats, fills gaps in paths, reports
    a saved page of several, and has an answer that contradicts itself asked for again.
    """

    api: ClassVar[str] = "the source"  # as messages call it
    id_pattern: ClassVar[str] = ""  # matches this cloud's instance ids
    save_with: ClassVar[str] = "the vendor's tool"  # the command that prints every page

    @abstractmethod
    def fetch_pages(self, scope: Scope) -> Iterable[Page]:
        """Every page in scope, or an error. A running instance without topology is listed too."""

    def read_pages(self, text: Text) -> Iterable[Page]:
        """The pages in saved output, in order."""
        raise BadInput("this provider reads no saved input")

    @cached_property
    def placeholders(self) -> Placeholders:
        return Placeholders(self.params.ignore_values)

    def discover(self, scope: Scope) -> Graph:
        # Pages are read at different moments, so the next try may find them in agreement.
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
    return Finding(
        PARTIAL,
        f"{text.origin} has the page token {key}, so later pages are missing, and no node that it "
        f"lacks loses its place; save every page of {command}",
    )


def _without_placeholders(listed: list[Instance], placeholders: Placeholders) -> Iterator[Instance]:
    @cache
    def path_of(path: tuple[str, ...]) -> tuple[str, ...]:
        return without_echoes("" if switch in placeholders else switch for switch in path)

    domain_of = cache(placeholders.domain)
    for each in listed:
        domain, subdomain = domain_of(each.domain), each.subdomain
        if subdomain and (not domain or subdomain.removeprefix(f"{domain}.") in placeholders):
            subdomain = ""
        path = path_of(tuple(each.path))
        same = (path, domain, subdomain) == (each.path, each.domain, each.subdomain)
        yield each if same else each._replace(path=path, domain=domain, subdomain=subdomain)


def _merge_repeats(listed: Iterable[Instance]) -> tuple[list[Instance], list[Finding]]:
    """One record may know more than its repeat, but they must not disagree."""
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
    findings = [Finding.about("repeated", problem, repeated.values())] if repeated else []
    return list(by_id.values()), findings


def _place(instance: Instance) -> tuple[str, ...]:
    return (instance.domain, *instance.path)


class JsonPage(Record):
    """One answer of a JSON API. A subclass has the records under the key `listed_under`."""

    listed_under: ClassVar[str]
    token_key: ClassVar[str] = ""

    @abstractmethod
    def instances(self, region: str = "") -> Iterator[Instance]: ...

    def next_token(self) -> str:
        return ""

    @classmethod
    def saved(cls, text: Text, command: str) -> Iterator[Page]:
        """Reads one page, a list of pages, or a list of records."""
        data = parse_json(text)
        if not isinstance(data, list):
            data = [data]
        elif not any(isinstance(item, dict) and cls.listed_under in item for item in data):
            data = [{cls.listed_under: data}]
        for item in data:
            page = cls.read(item, lambda why: text.fault(f"not the output of {command}: {why}"))
            yield Page(page.instances(), more=cls.token_key if page.next_token() else "")


def regions_of(scope: Scope, configured: Sequence[str]) -> list[str]:
    """A request's regions. The configured ones serve a request that leaves any out."""
    regions = {region.strip() for region in scope.nodes} or {""}
    return sorted((regions | set(configured) if "" in regions else regions) - {""})

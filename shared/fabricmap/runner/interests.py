"""Which nodes and pods a configuration depends on, and which of their fields."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fabricmap.backends.kubernetes.api import NODES, PODS, Object, Resource
from fabricmap.backends.kubernetes.nodes import (
    HOSTNAME_LABEL,
    annotations_of,
    is_ready,
    labels_of,
    node_of,
    region_of,
)
from fabricmap.backends.kubernetes.params import ClusterParams, has_labels, selector_text
from fabricmap.config import Config
from fabricmap.engines.kubernetes.base import ClusterEngineParams
from fabricmap.engines.kubernetes.levels import LevelsParams
from fabricmap.engines.kubernetes.nodes import SUBDOMAIN_KEY, PlaceParams
from fabricmap.engines.slinky.params import SlinkyParams
from fabricmap.inputs.params import Needs
from fabricmap.providers.accelerator.domains import ANNOTATION
from fabricmap.providers.base import ProviderParams
from fabricmap.providers.infiniband.params import InfinibandKubernetesParams
from fabricmap.providers.labels.base import LabelParams

View = Callable[[Object], Hashable]


class Stream(NamedTuple):
    """One list-and-watch."""

    cluster: ClusterParams
    resource: Resource
    namespace: str = ""
    selector: str = ""


@dataclass(frozen=True)
class Interest:
    """`view` gives what matters of an object, or None for one that does not count."""

    stream: Stream
    view: View
    sources: Sequence[str] = ()  # to discover again, which also publishes their targets here
    targets: Sequence[str] = ()  # only to publish again
    labels: Mapping[str, str] = field(default_factory=dict)  # that an object must have


def streams(config: Config, site: str | None) -> dict[Stream, list[Interest]]:
    """A cluster's nodes are watched once, narrowed by the labels that every interest asks for."""
    grouped = defaultdict(list)
    for interest in _Interests(config, site):
        grouped[interest.stream].append(interest)
    narrowed = {}
    for stream, interests in grouped.items():
        common = set.intersection(*(set(each.labels.items()) for each in interests))
        selector = stream.selector or selector_text(dict(common))
        narrowed[stream._replace(selector=selector)] = interests
    return narrowed


def watch_needs(config: Config, site: str | None) -> Needs:
    """The RBAC rules that `serve` needs beyond those of its sources and targets."""
    for stream in streams(config, site):
        yield from stream.resource.needs("list", "watch", namespace=stream.namespace)


class _Interests:
    def __init__(self, config: Config, site: str | None) -> None:
        self._config = config
        self._sources = [name for name, each in config.sources.items() if each.run_on == site]
        self._targets = [name for name, each in config.targets.items() if each.run_on == site]

    def __iter__(self) -> Iterator[Interest]:
        if self._config.watch.implied:
            for name in self._sources:
                yield from self._of_source(name, self._config.sources[name].settings)
            for name in self._targets:
                if isinstance(params := self._config.targets[name].settings, ClusterEngineParams):
                    yield from self._of_target(name, params)
        yield from self._of_selectors()

    def _of_source(self, name: str, params: ProviderParams) -> Iterator[Interest]:
        if isinstance(params, LabelParams | InfinibandKubernetesParams) and not params.input:
            view = self._labelled(params) if isinstance(params, LabelParams) else self._identity
            yield Interest(Stream(params.cluster, NODES), view, [name], labels=params.node_selector)
        if (section := params.accelerator) and section.reads_cluster:
            label = section.kubernetes_label if section.source == "kubernetes-label" else None

            def domain(node: Object) -> Hashable:
                told = labels_of(node).get(label.key) if label else _clique(node)
                return None if told is None else (told, self._identity(node))

            yield Interest(Stream(section.cluster or ClusterParams(), NODES), domain, [name])

    def _of_target(self, name: str, params: ClusterEngineParams) -> Iterator[Interest]:
        nodes, selected = Stream(params.cluster, NODES), params.node_selector
        yield Interest(nodes, self._identity, *self._refreshing([name]), labels=selected)
        read = []
        if isinstance(params, PlaceParams) and params.accelerator_domain_source_label:
            read.append(params.accelerator_domain_source_label)
        if isinstance(params, LevelsParams):  # it waits for the labels of a `k8s` target
            read += *params.tier_keys, params.domain_key, SUBDOMAIN_KEY, HOSTNAME_LABEL
        if read:
            yield Interest(nodes, lambda node: _values(node, read), (), [name], selected)
        if isinstance(params, SlinkyParams):
            pods = Stream(params.cluster, PODS, params.namespace, params.pod_selector.text)
            yield Interest(pods, _slurmd, (), [name])

    def _of_selectors(self) -> Iterator[Interest]:
        watch, (_, targets) = self._config.watch, self._refreshing(self._targets)
        if watch.node_selector is not None:
            nodes = Stream(watch.cluster, NODES)
            yield Interest(nodes, self._identity, self._sources, targets, watch.node_selector)
        if watch.pod_selector:
            pods = Stream(watch.cluster, PODS, watch.namespace or "", watch.pod_selector.text)
            yield Interest(pods, _host_if_ready, self._sources, targets)

    def _refreshing(self, targets: Iterable[str]) -> tuple[list[str], list[str]]:
        """Their sources that run here, and those of them whose source does not."""
        fed = {name: self._config.targets[name].source for name in targets}
        here = [source for source in fed.values() if source in self._sources]
        return here, [name for name, source in fed.items() if source not in here]

    def _identity(self, node: Object) -> Hashable:
        metadata = self._config.node_metadata
        return node_of(node, metadata), region_of(node, metadata)

    def _labelled(self, params: LabelParams) -> View:
        keys = params.watched_labels()

        def view(node: Object) -> Hashable:
            if _is_leaving(node) or (params.require_ready and not is_ready(node)):
                return None
            return self._identity(node), _values(node, keys)

        return view


def sight(interest: Interest, item: Object) -> int | None:
    """A hash of the view, so that a large cluster costs little memory."""
    view = interest.view(item) if has_labels(labels_of(item), interest.labels) else None
    return None if view is None else hash(view)


def _values(item: Object, keys: Sequence[str]) -> Hashable:
    return tuple(map(labels_of(item).get, keys))


def _clique(node: Object) -> str | None:
    return annotations_of(node).get(ANNOTATION)


def _is_leaving(item: Object) -> bool:
    return bool(item["metadata"].get("deletionTimestamp"))


def _slurmd(pod: Object) -> Hashable:
    host = pod["spec"].get("nodeName")
    if not host or pod["status"].get("phase") in ("Succeeded", "Failed"):
        return None
    return host, is_ready(pod), _is_leaving(pod), frozenset(labels_of(pod).items())


def _host_if_ready(pod: Object) -> Hashable:
    return pod["spec"].get("nodeName") if is_ready(pod) else None

"""Gathers the Kubernetes watches that a configuration needs, and what each of them refreshes."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from fabricmap.backends.kubernetes.api import PODS, Object, Resource
from fabricmap.backends.kubernetes.nodes import is_ready, labels_of
from fabricmap.backends.kubernetes.params import ClusterParams, has_labels, selector_text
from fabricmap.backends.kubernetes.watching import (
    ClusterWatch,
    Watches,
    Watching,
    label_view,
    machine_view,
)
from fabricmap.config import Config
from fabricmap.config.specs import runs_at
from fabricmap.inputs.params import Needs, Params


class Stream(NamedTuple):
    """One list-and-watch."""

    cluster: ClusterParams
    resource: Resource
    namespace: str = ""
    selector: str = ""


class Interest(NamedTuple):
    watch: ClusterWatch
    sources: Sequence[str] = ()  # to discover again, which also publishes their targets here
    targets: Sequence[str] = ()  # only to publish again


def streams(config: Config, site: str | None) -> dict[Stream, list[Interest]]:
    """Group the interests by the list-and-watch that serves them.

    A cluster's nodes are watched once, narrowed by the labels that every interest asks for.
    """
    grouped = defaultdict(list)
    for interest in _Interests(config, site):
        watch = interest.watch
        stream = Stream(watch.cluster, watch.resource, watch.namespace, watch.selector)
        grouped[stream].append(interest)
    narrowed = {}
    for stream, interests in grouped.items():
        first, *others = (interest.watch.labels for interest in interests)
        common = {k: v for k, v in first.items() if all(other.get(k) == v for other in others)}
        selector = stream.selector or selector_text(common)
        narrowed[stream._replace(selector=selector)] = interests
    return narrowed


def watch_needs(config: Config, site: str | None) -> Needs:
    """Yield the RBAC rules that `serve` needs beyond those of its sources and targets."""
    for stream in streams(config, site):
        yield from stream.resource.needs("list", "watch", namespace=stream.namespace)


def sight(interest: Interest, item: Object) -> int | None:
    """Return a hash of what an interest sees of an object, or None if it ignores the object.

    Keeping only a hash saves memory on a large cluster.
    """
    watch = interest.watch
    view = watch.view(item) if has_labels(labels_of(item), watch.labels) else None
    return None if view is None else hash(view)


class _Interests:
    def __init__(self, config: Config, site: str | None) -> None:
        self._config = config
        self._sources = {
            name: source for name, source in config.sources.items() if runs_at(source, site)
        }
        self._targets = {
            name: target for name, target in config.targets.items() if runs_at(target, site)
        }

    def __iter__(self) -> Iterator[Interest]:
        if self._config.watch.implied:
            yield from self._declared()
        _, targets = self._refreshing(self._targets)
        for watch in self._selected():
            yield Interest(watch, list(self._sources), targets)

    def _declared(self) -> Iterator[Interest]:
        for name, source in self._sources.items():
            for watch in self._watches_of(source.settings):
                yield Interest(watch, sources=[name])
        for name, target in self._targets.items():
            for watch in self._watches_of(target.settings):
                if watch.rediscover:
                    yield Interest(watch, *self._refreshing([name]))
                else:
                    yield Interest(watch, targets=[name])

    def _watches_of(self, settings: Params) -> Watches:
        for part in settings.parts(Watching):
            yield from part.watches(self._config.node_metadata)

    def _selected(self) -> Watches:
        """Yield the watches that the configuration's `watch` section asks for."""
        section = self._config.watch

        def view(node: Object) -> Hashable:
            machine = machine_view(node, self._config.node_metadata)
            return (
                machine,
                label_view(node, section.node_labels),
                section.node_readiness and is_ready(node),
            )

        if section.node_selector is not None or section.node_labels or section.node_readiness:
            yield ClusterWatch(section.cluster, view, section.node_selector or {})
        if section.pod_selector:
            yield ClusterWatch(
                section.cluster,
                _host_if_ready,
                resource=PODS,
                namespace=section.namespace or "",
                selector=section.pod_selector.text,
            )

    def _refreshing(self, targets: Iterable[str]) -> tuple[list[str], list[str]]:
        """Return the sources to discover and the targets to publish, to refresh these targets.

        A target is published directly only if its source runs elsewhere.
        """
        fed = {name: self._config.targets[name].source for name in targets}
        here = [
            source for source in self._config.with_inputs(fed.values()) if source in self._sources
        ]
        return here, [name for name, source in fed.items() if source not in here]


def _host_if_ready(pod: Object) -> Hashable:
    return pod["spec"].get("nodeName") if is_ready(pod) else None

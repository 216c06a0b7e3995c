"""InfiniBand fabrics, from `ibnetdiscover`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TypeVar

from fabricmap.plugin import (
    BadInput,
    Finding,
    Graph,
    Permanent,
    Provider,
    Scope,
    Text,
    Transient,
    join,
    read_text,
)
from fabricmap.plugin.cables import Cabling, Wiring, with_counters
from fabricmap.plugin.hosts import Ssh, open_shell
from fabricmap.plugin.kubernetes import (
    NODES,
    PODS,
    Cluster,
    Object,
    connect,
    is_ready,
    node_of,
    selector_text,
)
from fabricmap.plugin.listings import Fault
from fabricmap.providers.infiniband.capture import Capture, parse_capture
from fabricmap.providers.infiniband.counters import read_counters
from fabricmap.providers.infiniband.names import NameMap, name_cabling, name_wiring, parse_name_map
from fabricmap.providers.infiniband.params import (
    InfinibandKubernetesParams,
    InfinibandParams,
    ScanParams,
)
from fabricmap.providers.infiniband.recognition import adapter_names, restore_names
from fabricmap.providers.infiniband.scan import Entry, Scan

P = TypeVar("P", bound=ScanParams)
ABSENCE = "it is not on the InfiniBand fabric"

# This wrapper adds the sbin folders, which a user's PATH lacks. It also turns ibnetdiscover's exit
# status 255 into 1, because ssh uses 255 for its own failures.
_WRAPPER = ("sh", "-c", 'PATH=$PATH:/usr/sbin:/sbin; "$@"; exit $(($? == 255 ? 1 : $?))', "sh")


class _Infiniband(Provider[P]):
    cabled = True

    def parse(self, text: Text) -> Graph:
        capture, unread = parse_capture(text, self.context.keeps_cables)
        return self._fold(capture, self._names, unread, text.fault)

    @cached_property
    def _name_map(self) -> tuple[NameMap, list[Finding]]:
        file = self.params.node_name_map
        return parse_name_map(read_text(file)) if file else ({}, [])

    @property
    def _names(self) -> NameMap:
        return self._name_map[0]

    def _scan(self, entries: Sequence[Entry], scope: Scope) -> Scan:
        scan = Scan(
            self.params, self._names, self.context.deadline, scope.known, self.context.keeps_cables
        )
        scan.run(entries)
        return scan

    def _fold(
        self,
        capture: Capture,
        names: NameMap,
        findings: list[Finding],
        fault: Fault,
        query_errors: Callable[[], Text] | None = None,
    ) -> Graph:
        if self.context.keeps_cables:
            cabling, unnamed, wiring = self._wiring(capture, names, query_errors)
            findings = [*findings, *wiring.findings]
        else:
            (cabling, unnamed), wiring = name_cabling(capture, names), None
        capture.clear()  # frees most of the scan's memory
        if not any(switch.hosts for switch in cabling.values()):
            cause = unnamed[0].message if unnamed else "no adapter is cabled to a switch"
            raise fault(f"no host is named on the fabric: {cause}")
        graph = self.params.fold(cabling, [*findings, *self._name_map[1], *unnamed], wiring=wiring)
        return replace(graph, legend=replace(graph.legend, absence=ABSENCE))

    def _wiring(
        self, capture: Capture, names: NameMap, query_errors: Callable[[], Text] | None
    ) -> tuple[Cabling, list[Finding], Wiring]:
        """Name the hosts and list their cables, with the error counters of each."""
        cabling, unnamed, wiring = name_wiring(capture, names)
        if unnamed and (recognised := restore_names(capture, self.context.known_adapters())):
            cabling, unnamed, wiring = name_wiring(capture, names)
            wiring = replace(wiring, findings=recognised)
        wiring = replace(wiring, adapter_names=adapter_names(capture, wiring.hosts))
        parse = partial(read_counters, capture=capture, wiring=wiring)
        ask = (lambda: parse(query_errors())) if query_errors else None
        return cabling, unnamed, with_counters(wiring, self.params.counters, parse, ask)


class InfinibandProvider(_Infiniband[InfinibandParams]):
    Params = InfinibandParams

    def discover(self, scope: Scope) -> Graph:
        entries = [Entry(ssh.host, partial(self._run, ssh)) for ssh in self.params.ssh]
        scan = self._scan(entries or [Entry("this machine", partial(self._run, None))], scope)
        return self._fold(scan.capture, self._names, scan.findings, Permanent, scan.query_errors)

    def _run(self, ssh: Ssh | None, argv: Sequence[str], seconds: float) -> tuple[int, str, str]:
        sudo = ("sudo", "-n") if self.params.sudo and argv[0] != "ibstat" else ()
        try:
            done = open_shell(ssh).run([*_WRAPPER, *sudo, *argv], timeout=seconds)
        except Transient as error:
            raise Transient(f"{argv[0]}: {' '.join(str(error).split())}") from error
        return done.status, done.stdout.decode(errors="replace"), done.stderr


class InfinibandKubernetesProvider(_Infiniband[InfinibandKubernetesParams]):
    Params = InfinibandKubernetesParams

    def discover(self, scope: Scope) -> Graph:
        namespace = self.params.agent_namespace
        if not namespace:
            raise BadInput("infiniband-k8s needs `namespace`, that of the node agent's pods")
        cluster = connect(self.params.cluster, self.context)
        selector = selector_text(self.params.node_selector)
        pages = cluster.pages(NODES, selector=selector) if selector else ()
        nodes = [node_of(item, self.context.node_metadata) for page in pages for item in page]
        entries = self._agents(cluster, {node.name for node in nodes} if selector else None)
        scan = self._scan(entries, scope)
        # If an adapter's description names no host, use the node whose agent reported that port.
        graph = self._fold(
            scan.capture,
            {**scan.host_of, **self._names},
            scan.findings,
            Permanent,
            scan.query_errors,
        )
        if not selector:
            return graph
        selected = {instance.id for instance in join(graph, nodes).matched.values()}
        if not selected:
            raise Permanent("no node that nodeSelector selects is named on the fabric")
        instances = tuple(instance for instance in graph.instances if instance.id in selected)
        return replace(graph, instances=instances)

    def _agents(self, cluster: Cluster, nodes: set[str] | None) -> list[Entry]:
        """Return one running agent pod for each node to scan from, ready pods first."""
        namespace, selector = self.params.agent_namespace, self.params.pod_selector.text
        running = sorted(
            (not is_ready(pod), pod["spec"]["nodeName"], pod["metadata"]["name"], _container(pod))
            for page in cluster.pages(PODS, namespace, selector=selector)
            for pod in page
            if pod.get("status", {}).get("phase") == "Running"
            and not pod["metadata"].get("deletionTimestamp")
            and "nodeName" in pod["spec"]
        )

        def run(pod: str, first: str, argv: Sequence[str], seconds: float) -> tuple[int, str, str]:
            container = self.params.container or first
            return cluster.exec(namespace, pod, argv, container=container, seconds=seconds)

        entries: dict[str, Entry] = {}
        for _, node, pod, container in running:
            if nodes is None or node in nodes:
                entries.setdefault(node, Entry(node, partial(run, pod, container)))
        if not entries:
            where = "" if nodes is None else f" on the {len(nodes):,} nodes of nodeSelector"
            raise Transient(f"no pod with {selector} runs in namespace {namespace!r}{where}")
        return list(entries.values())


def _container(pod: Object) -> str:
    return str(pod["spec"]["containers"][0]["name"])

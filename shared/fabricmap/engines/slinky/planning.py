"""Plans the writes that bring the ConfigMap, and then the Nodes, to what was rendered."""

from collections.abc import Mapping

from fabricmap.engines.slinky.configmap import NO_ANNOTATIONS, annotations, file_text, write_key
from fabricmap.engines.slinky.params import SlinkyParams
from fabricmap.engines.slinky.pools import nodes_without_jobs, pools_of
from fabricmap.engines.slinky.rendering import SlinkyOutput, lacks_unit, with_annotated_nodes
from fabricmap.engines.slinky.state import SlinkyState
from fabricmap.engines.slinky.workers import SPEC_ANNOTATION
from fabricmap.engines.slurm.compare import differences, groupings, node_changes
from fabricmap.engines.slurm.handover import standing_in
from fabricmap.engines.slurm.job_effects import job_effects, uneven_tree_findings
from fabricmap.engines.slurm.memory import Memory
from fabricmap.engines.slurm.ownership import PLACEHOLDER, all_alike
from fabricmap.engines.slurm.reading import read_file
from fabricmap.engines.slurm.rules import RELAXED, flaw
from fabricmap.engines.slurm.topology import CONF_NAME, Topologies
from fabricmap.engines.slurm.writing import write_file
from fabricmap.plugin import Change, Finding, Graph
from fabricmap.plugin.hosts import abbreviate
from fabricmap.plugin.kubernetes import NODES, Write, WritePlan, change_of

UNCHECKED = (
    "fabricmap does not check whether slurmctld has loaded the file. Slinky does not always make "
    "it do so, and jobs are then placed by an older topology, or by none. Set `checkLoaded: true`"
)


def plan_publication(params: SlinkyParams, output: SlinkyOutput, state: SlinkyState) -> WritePlan:
    findings: list[Finding] = []
    changes, first, hold, files = _file_changes(params, output, state), [], "", {}
    adopted = state.owned.get("adopted")
    assert state.file, "a plan is made only for a cluster that was observed"
    revision = state.file.revise(
        output.file, output.placed, rewrite=bool(changes), forced=state.forced
    )
    remembered = revision.owned if params.config_update_mode != "none" else {}
    findings += revision.findings
    if state.file.problem and remembered:
        changes, hold = [Change("change", "key", _key(params))], revision.hold
    elif changes:
        text = file_text(params, output.file, state)
        first.append(write_key(params, state, text, annotations(params, output.file)))
        hold = _why_not_write(params, output.file, state) or revision.hold
        files[params.topology_config_path] = state.text or "", text
        if state.owner in ("other", "topograph") and not state.file.is_managed:
            adopted = adopted or state.text
            findings += [] if adopted == state.text else [_adopted_again(params)]

    specs = dict(output.specs)
    if params.config_update_mode == "none" and state.written:
        refused = [host for host, spec in specs.items() if lacks_unit(state.written, spec)]
        if refused:
            problem = (
                f"these Nodes are not annotated with their place, because {_key(params)} lacks "
                "their top switch or block"
            )
            advice = (
                "Slurm does not learn the place, so jobs are not placed by it. Add the switch or "
                "block to that file"
            )
            findings.append(Finding.about("unit-missing", problem, refused, advice))
        specs |= {host: state.hosts[host].spec or "" for host in refused}
    ours = _annotated(params, state)
    node_lines, second = _annotate({**dict.fromkeys(ours, ""), **specs}, state)
    # While there is something to write, Slurm cannot have loaded it.
    unused = "" if changes or node_lines else not_loaded(params, output, state)
    if state.workers and not params.check_loaded:
        findings.append(Finding("unchecked", UNCHECKED))
    if state.other and state.other.key == "topology.yaml":
        unused = f"Slurm ignores {_key(params)} beside topology.yaml; {_drop_yaml(params)}"
    pools = pools_of(params, state, output.previous, output.topologies)
    findings += [*nodes_without_jobs(pools, state), *uneven_tree_findings(pools)]
    switches = (switch for topology in output.topologies.values() for switch in topology.switches)
    return WritePlan(
        changes=(*changes, *node_lines),
        stages=(first, second),
        groupings=groupings(
            output.previous, output.topologies, params.plugins(), lambda _: state.workers
        ),
        jobs=job_effects(pools, output) if changes or node_lines else (),
        hold=hold,
        unused=unused,
        files=files,
        findings=tuple(findings),
        owned={
            **remembered,
            "adopted": adopted,
            "annotated": sorted(ours | output.specs.keys()),
            "hosts": state.host_of,
            "missing": state.missing,
            "labels": {s.name: s.label for s in switches if s.label and params.config_update_mode},
        },
    )


def plan_withdrawal(params: SlinkyParams, state: SlinkyState) -> WritePlan:
    ours = _annotated(params, state)
    changes, first = _annotate(dict.fromkeys(ours, ""), state)
    second, findings, adopted = [], [], state.owned.get("adopted")
    hidden = state.other if state.other and state.other.key == "topology.conf" else None
    left = state.written
    if hidden and not adopted and state.text is not None and state.owner != "other":
        message = (
            f"{_key(params)} stays and hides topology.conf, which Slurm therefore does not read; "
            f"{_drop_yaml(params)}"
        )
        findings.append(Finding("not-restored", message))
    file = state.file
    is_ours = file and file.is_managed and file.found != adopted
    if file and is_ours and params.config_update_mode != "none":
        # The key stays: slurmctld would not start without the file.
        if params.topologies:
            conf = hidden.written if hidden else {}
            unfit = flaw(conf, RELAXED, (), site_wrote=True)
            neutral = standing_in({*state.written, *params.topologies}, {} if unfit else conf)
        else:
            neutral = all_alike(params.plugins()[CONF_NAME], state.workers)
        text = adopted or file.withdrawn_in_place(params.plugins())
        findings += file.edits_left_behind if adopted or not text else ()
        text = text or write_file(neutral, yaml=bool(params.topologies), banner=PLACEHOLDER)
        second.append(write_key(params, state, text, NO_ANNOTATIONS))
        left = read_file(text, yaml=bool(params.topologies))
        copied = params.topologies and any(topology.units for topology in neutral.values())
        after = "as adopted" if adopted else "as topology.conf" if copied else "all nodes alike"
        changes.append(Change("change", "key", _key(params), "", after))
    owned = {**state.owned, "annotated": sorted(ours)}
    if file:
        owned |= file.stored.as_owned(is_withdrawing=True) if second else Memory().as_owned()
    if adopted and state.text == adopted:
        owned["adopted"] = None  # the adopted value is restored, and the site may change it again
    in_use = with_annotated_nodes(state.written, Graph(), params, state)
    return WritePlan(
        changes=tuple(changes),
        stages=(first, second),
        jobs=job_effects(pools_of(params, state, in_use, left)) if changes and left else None,
        owned=owned,
        findings=tuple(findings),
    )


def _adopted_again(params: SlinkyParams) -> Finding:
    message = (
        f"`unpublish` puts back the value of {_key(params)} that was adopted first, and not the "
        f"present one; to keep a copy, run `kubectl -n {params.namespace} get configmap "
        f"{params.topology_configmap_name} -o yaml` before it is replaced"
    )
    return Finding("adopted-again", message)


def _drop_yaml(params: SlinkyParams) -> str:
    """Tell the user how to remove topology.yaml by hand. fabricmap cannot remove it, because it
    cannot see whether a partition names a topology, in which case Slurm needs the key."""
    patch = '{"data":{"topology.yaml":null}}'
    return (
        "once TopologyPlugin is set and no partition has `Topology=`, run `kubectl -n "
        f"{params.namespace} patch configmap {params.topology_configmap_name} -p '{patch}'`"
    )


def _file_changes(params: SlinkyParams, output: SlinkyOutput, state: SlinkyState) -> list[Change]:
    if params.config_update_mode == "none" or not state.file:
        return []
    is_lost = state.file.is_lost
    if not state.workers:
        return [Change("add", "key", _key(params))] * is_lost
    old, new, ours = state.written, output.file, state.file.is_managed
    # Topograph sorts blocks by name. A different order alone is not worth a reconfigure.
    edits = differences(old, new, order=ours)
    if params.config_update_mode == "skeleton-only":
        differs = _outline(old) != _outline(new) if ours else _lacks_a_place(old, output)
    else:
        differs = bool(flaw(old, RELAXED, (), site_wrote=state.file.is_edited_in_place))
    if not (edits or differs or is_lost):
        return []
    return [Change("add" if state.text is None else "change", "key", _key(params)), *edits]


def _outline(file: Topologies) -> object:
    return {
        name: (topology.units, [block.name for block in topology.blocks])
        for name, topology in file.items()
    }


def _lacks_a_place(file: Topologies, output: SlinkyOutput) -> bool:
    for name, topology in output.topologies.items():
        used = output.file[name].units & {place[-1] for place in topology.places.values()}
        if name not in file or not used <= file[name].units:
            return True
    return False


def _why_not_write(params: SlinkyParams, file: Topologies, state: SlinkyState) -> str:
    owners = (state.config_map or {}).get("metadata", {}).get("ownerReferences") or ()
    if any(owner["kind"] == "Controller" for owner in owners):
        return (
            f"ConfigMap {params.config_map} is the Slinky Controller's own, and the operator "
            "rewrites it; use the one that the chart makes of `configFiles`, such as "
            "slurm-config-extra"
        )
    if state.owner == "other" and not (params.adopt or (state.file and state.file.is_managed)):
        return (
            f"{_key(params)} has a value that fabricmap did not write; take it out of whatever "
            "keeps it, such as Helm's values, or set `adopt: true`"
        )
    hidden = state.other if state.text is None and params.topologies else None
    if hidden and hidden.owner == "other" and not params.adopt:
        return (
            f"{_key(params)} would make Slurm ignore {hidden.key} there, which fabricmap did not "
            "write, and all the places in it; set `adopt: true` if that is meant"
        )
    if hidden and hidden.problem:
        return f"{hidden.problem}. Correct that first, so that {_key(params)} can keep its places"
    if params.topology_config_path == ("topology.conf" if params.topologies else "topology.yaml"):
        return (
            f"Slurm would refuse {_key(params)}: topologyConfigPath is topology.yaml with "
            "`topologies`, and topology.conf without"
        )
    problem = flaw(file, RELAXED, ())
    return problem and f"Slurm would refuse the new {_key(params)}: {problem}"


def _annotated(params: SlinkyParams, state: SlinkyState) -> set[str]:
    """Return the Nodes that we annotated. Another's annotation may be another Slurm cluster's."""
    hosts = {*state.owned.get("annotated", ())}
    hosts.update(state.host_of.values() if params.use_dynamic_nodes else ())
    return {host for host in hosts if host in state.hosts and state.hosts[host].spec is not None}


def _annotate(specs: Mapping[str, str], state: SlinkyState) -> tuple[list[Change], list[Write]]:
    changes, writes = [], []
    for name, spec in sorted(specs.items()):
        host = state.hosts[name]
        if host.spec != (spec or None):
            patch = {"metadata": {"annotations": {SPEC_ANNOTATION: spec or None}}}
            writes.append(Write("patch", NODES, name, patch, uid=host.uid))
            changes.append(change_of("annotation", name, host.spec or "", spec))
    return changes, writes


def not_loaded(params: SlinkyParams, output: SlinkyOutput, state: SlinkyState) -> str:
    if state.unasked:
        return f"it is not known what Slurm has loaded: {state.unasked}"
    wrong = {
        change.name
        for name, loaded in (state.loaded or {}).items()
        if (wanted := output.topologies.get(name))
        for change in node_changes(loaded, wanted, list(filter(wanted.has_place, state.workers)))
        if state.workers[change.name].ready
    }
    if not wrong:
        return ""
    return (
        f"Slurm has not loaded the place of {abbreviate(wrong)}; if that lasts, run `scontrol "
        f"reconfigure`, and check TopologyPlugin, that the Controller lists {params.config_map} in "
        "configFileRefs, and from Slinky 1.2 `controller.inplaceReconfigure: true`"
    )


def _key(params: SlinkyParams) -> str:
    return f"{params.topology_config_path} in ConfigMap {params.config_map}"

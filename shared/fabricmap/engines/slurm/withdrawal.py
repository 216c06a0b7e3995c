"""Leaves what was there before us, or else a file on which Slurm can start."""

from dataclasses import replace

from fabricmap.engines.slurm.controller import Action
from fabricmap.engines.slurm.controller_state import ControllerState
from fabricmap.engines.slurm.handover import standing_in
from fabricmap.engines.slurm.node_topology import broken_overrides
from fabricmap.engines.slurm.ownership import PLACEHOLDER, all_alike
from fabricmap.engines.slurm.params import SlurmParams
from fabricmap.engines.slurm.planning import SlurmPlan
from fabricmap.engines.slurm.reading import parse_file
from fabricmap.engines.slurm.rules import SIZED, flaw
from fabricmap.engines.slurm.topology import CONF_NAME, Topologies, Topology
from fabricmap.engines.slurm.writing import write_file
from fabricmap.plugin import BadInput, Change, Finding, Text


def plan_withdrawal(params: SlurmParams, now: ControllerState) -> SlurmPlan:
    path, load = params.path() or "", params.reconfigure and not now.unread
    if now.owner != "fabricmap":
        left = now.text.startswith(PLACEHOLDER)
        return SlurmPlan(findings=_what_is_not_back(path, now, load) if left else ())
    action: Action
    new, findings = b"", tuple[Finding, ...]()
    if now.report.adopted is not None and not _why_not_restore(now, load):
        action, change = "restore", Change("change", "file", path, "", "as adopted")
    elif now.unread or (now.without_yaml and not _why_not_uncover(now.without_yaml, load)):
        action, change = "remove", Change("remove", "file", path)
    else:
        neutral = _neutral(now)
        new = write_file(neutral, yaml=now.yaml, banner=PLACEHOLDER).encode()
        copied = now.yaml and any(topology.places for topology in neutral.values())
        after = "as topology.conf" if copied else "all nodes alike"
        action, change = "install", Change("change", "file", path, "", after)
        findings = _what_is_not_back(path, now, load)
    return SlurmPlan(
        changes=(change,),
        findings=findings,
        action=action,
        old=now.report.content,
        new=new,
        load=load,
    )


def _what_is_not_back(path: str, now: ControllerState, load: bool) -> tuple[Finding, ...]:
    conf = now.without_yaml
    if now.report.adopted is not None and (problem := _why_not_restore(now, load)):
        message = (
            f"the adopted file is not put back, because Slurm would refuse it: {problem}. Mend "
            f"that, then run `mv {path}.fabricmap-adopted {path} && scontrol reconfigure`"
        )
    elif conf and conf.report.content is not None:
        problem = _why_not_uncover(conf, load)
        mend = (
            f", as Slurm could not start without it: {problem}. Mend that, then" if problem else ";"
        )
        message = (
            f"{path} stays and hides topology.conf{mend} run `rm {path} && scontrol reconfigure`"
        )
    else:
        return ()
    return (Finding("not-restored", message),)


def _why_not_restore(now: ControllerState, load: bool) -> str:
    """Slurm may have changed since the file was adopted."""
    return "" if now.unread else _why_not_load("adopted", now.report.adopted or b"", now, load)


def _why_not_uncover(conf: ControllerState, load: bool) -> str:
    """`conf` is how things would be without topology.yaml."""
    if named := {p: name for p, name in conf.topology_of_partition if name != CONF_NAME}:
        return "; ".join(
            f"partition {partition} has `Topology={name}` in slurm.conf"
            for partition, name in named.items()
        )
    if conf.unread:
        return broken_overrides({CONF_NAME: Topology()}, conf.overrides)
    if not conf.report.content:
        return "topology.conf is missing, empty or cannot be read"
    return _why_not_load("conf", conf.report.content, conf, load)


def _why_not_load(which: str, content: bytes, now: ControllerState, load: bool) -> str:
    if missing := now.report.missing_includes.get(which):
        return f"it includes {missing}, which is missing"
    included = []

    def unseen(name: str) -> Text:
        included.append(name)
        return Text(name, "")

    text = Text("the file", content.decode(errors="replace"))
    try:
        topologies = parse_file(text, yaml=now.yaml, includes=unseen)
    except BadInput as error:
        # A reconfigure lets Slurm judge what we cannot read, and is undone if it refuses.
        return "" if load else str(error)
    return "" if included else now.refusal(topologies, site_wrote=True)


def _neutral(now: ControllerState) -> Topologies:
    if now.yaml:
        names = {*now.written, *(name for _, name in now.topology_of_partition)}
        conf = now.without_yaml.written if now.without_yaml else {}
        unfit = flaw(conf, now.report.version, now.known, site_wrote=True)
        return standing_in(names, {} if unfit else conf)
    alike = all_alike(now.report.plugin, now.known)
    if now.report.version < SIZED:
        return {name: replace(topology, sizes=()) for name, topology in alike.items()}
    return alike

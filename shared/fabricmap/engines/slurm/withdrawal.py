"""Plans `unpublish`: restores the adopted file, or else leaves one on which Slurm can start."""

from dataclasses import replace

from fabricmap.engines.slurm.controller import Action
from fabricmap.engines.slurm.controller_state import ControllerState
from fabricmap.engines.slurm.handover import standing_in
from fabricmap.engines.slurm.memory import as_bytes, as_text, packed
from fabricmap.engines.slurm.node_topology import broken_overrides
from fabricmap.engines.slurm.ownership import PLACEHOLDER, all_alike
from fabricmap.engines.slurm.params import SlurmParams
from fabricmap.engines.slurm.planning import (
    STAGED,
    SlurmPlan,
    may_reconfigure,
    not_loaded,
    reload_change,
)
from fabricmap.engines.slurm.reading import parse_file, read_file
from fabricmap.engines.slurm.rules import SIZED, flaw
from fabricmap.engines.slurm.topology import CONF_NAME, Topologies, Topology
from fabricmap.engines.slurm.writing import write_file
from fabricmap.plugin import BadInput, Change, Finding, Text


def plan_withdrawal(params: SlurmParams, now: ControllerState, *, forced: bool) -> SlurmPlan:
    path, file = params.path() or "", now.file
    load = may_reconfigure(params, now, forced=forced)
    is_half_restored = file.stored.is_withdrawing and file.found == file.original
    can_restore = file.original is not None and not _why_not_restore(now, load)
    action: Action = "install"
    new, findings = None, file.edits_left_behind
    if (file.is_managed or is_half_restored) and can_restore:
        action, change = "restore", Change("change", "file", path, "", "as adopted")
    elif file.is_managed and now.owner == "other":
        hold = (
            f"{path} stays as it is, because Slurm would refuse the file that was adopted: "
            f"{_why_not_restore(now, load)}. Mend that, or to keep the present file, run "
            f"`rm {path}.fabricmap-adopted`"
        )
        return SlurmPlan(hold=hold)
    elif now.owner != "fabricmap":
        is_left = now.text.startswith(PLACEHOLDER)
        plan = _plan_missed_reconfigure(params, now, load)
        return replace(plan, findings=_what_is_not_back(path, now, load) if is_left else ())
    elif new := file.withdrawn_in_place(params.plugins()):
        change, findings = Change("change", "file", path, "", "our topologies flat"), ()
    elif now.unread or (now.without_yaml and not _why_not_uncover(now.without_yaml, load)):
        action, change = "remove", Change("remove", "file", path)
    else:
        neutral = _neutral(now)
        new = write_file(neutral, yaml=now.yaml, banner=PLACEHOLDER)
        copied = now.yaml and any(topology.places for topology in neutral.values())
        after = "as topology.conf" if copied else "all nodes alike"
        change = Change("change", "file", path, "", after)
        findings += _what_is_not_back(path, now, load)
    return SlurmPlan(
        changes=(change,),
        owned=file.stored.as_owned(is_withdrawing=True, content=packed(file.text)),
        findings=findings,
        action=action,
        old=now.report.content,
        new=as_bytes(new or ""),
        load=load,
    )


def _plan_missed_reconfigure(params: SlurmParams, now: ControllerState, load: bool) -> SlurmPlan:
    """Finish an `unpublish` that changed the file, and was stopped before Slurm loaded it."""
    is_placeholder = now.owner == "nobody" and now.text.startswith(PLACEHOLDER)
    stored, content = now.file.stored, now.report.content
    if not params.reconfigure or now.unread or not (stored.is_withdrawing or is_placeholder):
        return SlurmPlan()
    left = now.without_yaml if content is None else now
    if left is None or left.file.problem:
        return SlurmPlan()
    topologies = read_file(now.text, yaml=now.yaml) if is_placeholder else left.written
    if not not_loaded({CONF_NAME: Topology()} if left.unread else topologies, left):
        return SlurmPlan()
    if not load:
        unused = f"Slurm still has fabricmap's map: {STAGED}"
        return SlurmPlan(owned=stored.as_owned(), unused=unused)
    return SlurmPlan(
        changes=(reload_change(params),),
        owned=stored.as_owned(),
        action="remove" if content is None else "install",
        old=content,
        new=content or b"",
        load=True,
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
    """Return why Slurm, which may have changed since, would refuse the adopted file, or ""."""
    return "" if now.unread else _why_not_load("adopted", now.report.adopted or b"", now, load)


def _why_not_uncover(conf: ControllerState, load: bool) -> str:
    """Return why topology.yaml cannot be removed, or "". `conf` is the state without it."""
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

    text = Text("the file", as_text(content))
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

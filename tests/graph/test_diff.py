from fabricmap.graph import Graph, Instance
from fabricmap.graph.diff import diff

OLD, NEW = (Instance(id_, path=("leaf",), names=("w3",)) for id_ in ("i-03", "i-07"))


def kinds(before, after):
    return [(each.kind, each.node) for each in diff(Graph.of(before), Graph.of(after), {})]


def test_a_replacement_is_told_once_though_the_old_instance_lingers():
    assert kinds([OLD], [OLD, NEW]) == kinds([OLD], [NEW]) == [("replaced", "w3")]
    assert kinds([OLD, NEW], [NEW]) == []
    assert kinds([NEW], []) == [("removed", "w3")]

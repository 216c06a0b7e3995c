import pytest


@pytest.fixture
def apply(fabricmap, tmp_path):
    path = f"--set=engine.topologyConfigPath={tmp_path}/graph.json"
    return lambda: fabricmap("apply", "--provider=test", "--engine=graph", path)


def test_the_file_is_written_once_and_taken_away(apply, fabricmap, tmp_path):
    file = tmp_path / "graph.json"
    assert apply().status == 0
    assert file.read_text() == fabricmap("render", "--provider=test", "--engine=graph").out
    inode = file.stat().st_ino
    assert "No changes" in apply().out and file.stat().st_ino == inode
    assert fabricmap("unpublish").status == 0 and not file.exists()


def test_a_file_that_holds_something_else_stays(apply, fabricmap, tmp_path):
    (tmp_path / "graph.json").write_text("precious")
    result = apply()
    assert result.status == 1 and "holds something else" in result.err
    fabricmap("unpublish")
    assert (tmp_path / "graph.json").read_text() == "precious"

import pytest

from fabricmap.errors import BadInput
from fabricmap.inputs.documents import parse_json, parse_yaml
from fabricmap.inputs.durations import format_duration, parse_duration
from fabricmap.inputs.text import Text, read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_reads_alike_however_it_was_saved(write, encoding, line_end):
    path = write("saved", "a: é\nb: 2\n".replace("\n", line_end).encode(encoding))
    assert read_text(path).content == "a: é\nb: 2\n"


def test_another_encoding_is_named_with_its_line(write):
    with pytest.raises(BadInput, match="saved, line 2: not UTF-8"):
        read_text(write("saved", "a: 1\nb: é\n".encode("latin-1")))


def test_a_large_file_is_refused_unread(tmp_path):
    with (tmp_path / "large").open("wb") as sparse:
        sparse.truncate(2**40)
    with pytest.raises(BadInput, match="over the limit of 256 MB"):
        read_text(str(tmp_path / "large"))


def test_scalars_are_typed_or_stay_as_typed():
    text = Text("f", "{a: 010, b: no, c: 1.5, d: 12, e: ~, f: '7', 1: 2026-01-01, g: 1:30}")
    typed = {"a": "010", "b": False, "c": 1.5, "d": 12, "e": None, "f": "7", "g": "1:30"}
    assert parse_yaml(text) == typed | {"1": "2026-01-01"}
    assert list(parse_yaml(text, as_typed=True).values())[:5] == ["010", "no", "1.5", "12", None]


def test_anchors_and_merges_work():
    text = Text("f", "a: &x {k: 1, j: 2}\nb: {<<: *x, j: 3}\n")
    assert parse_yaml(text)["b"] == {"k": 1, "j": 3}


@pytest.mark.parametrize("indent", ["\t", "  "])
def test_json_is_yaml(indent):
    text = Text("f", '{\n_"a":"x\\/y",\n_"b": [1,\n__null]\n}'.replace("_", indent))
    assert parse_yaml(text) == {"a": "x/y", "b": [1, None]}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BOMB, r"line \d+: expands past the limit"),
        ("[" * 100, "nested past the limit of 64"),
        ("[" * 200_000, "line 1: .*nest"),
        ("a: &a [*a]", "line 1: an alias"),
        ("a: 1\nb: 2\na: 3\n", "line 3: key 'a' appears twice"),
        ("a: 1\n---\nb: 2\n", "line 3: holds more than one"),
        ("a: [1\nb: 2\n", "line 2: bad YAML"),
        ("a: \x01", "control character"),
        ("[a]: 1", "a key must be text"),
        ("```yaml\na: 1\n```", "line 1: .*remove the ``` lines"),
        ("a:\n\tb: 1", "line 2: .*not tabs"),
        ("a:\u00a01\nb: 2", "no-break space"),
        ('{\n// why\n"a": 1}', "not //"),
    ],
    ids=range(13),
)
def test_bad_yaml_is_placed(content, message):
    with pytest.raises(BadInput, match=message):
        parse_yaml(Text("f", content))


def test_json_may_stand_below_a_prompt():
    assert parse_json(Text("f", '[me@head ~]$ tool list\n{"a": 1}\n[me@head ~]$ ')) == {"a": 1}


@pytest.mark.parametrize(
    ("content", "message"),
    [("", "is empty"), ('{"a":\n1', "line 2: bad JSON"), ("{}\n{}", "line 2: holds more than one")],
)
def test_bad_json_is_placed(content, message):
    with pytest.raises(BadInput, match=message):
        parse_json(Text("f", content))


@pytest.mark.parametrize(
    ("text", "seconds"), [("15s", 15), ("1m30s", 90), ("1.5H", 5400), ("250ms", 0.25), ("0", 0)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "15", "-5s", "5 minutes", "s", "11ss", "nan"])
def test_what_is_no_duration(text):
    with pytest.raises(ValueError, match="is not a duration"):
        parse_duration(text)


def test_durations_for_people():
    assert [format_duration(n) for n in (0, 59, 90, 3601, 90000)] == [
        "0s",
        "59s",
        "1m30s",
        "1h",
        "1d1h",
    ]

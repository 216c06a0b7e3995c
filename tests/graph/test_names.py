import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabricmap.graph.names import fnv1a, is_label_key, is_label_value, label_value


def test_the_hash_is_fnv1a():
    assert (fnv1a("a"), fnv1a("foobar")) == (0xAF63DC4C8601EC8C, 0x85944171F73967E8)


def test_legal_values_stay_and_long_ones_are_hashed():
    assert label_value("a" * 63) == "a" * 63
    for long in ("a" * 64, "é" * 31 + "ab"):
        assert label_value(long) == f"x{fnv1a(long):x}"
    assert label_value("MF0;leaf 1:U1").startswith("MF0-leaf-1-U1-")


@given(st.sets(st.text("aA1._- \né/", min_size=1, max_size=70)))
def test_values_are_legal_and_distinct(ids):
    values = set(map(label_value, ids))
    assert len(values) == len(ids) and all(value and is_label_value(value) for value in values)


@pytest.mark.parametrize("key", ["", "/a", "a/", "a/b/c", "A.io/b", "a\n", "-a", "a" * 64])
def test_illegal_keys(key):
    assert not is_label_key(key)

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fabricmap.errors import BadInput
from fabricmap.graph.hostlist import abbreviate, compress, expand, natural_key

_PREFIXES = st.sampled_from(["", "n", "gpu", "gpu-", "r1n", "ip-10-0-", "N", "a.b"])
_TAILS = st.builds(
    lambda number, width: str(number).zfill(width),
    st.integers(0, 12) | st.integers(97, 102) | st.integers(10**18 - 2, 10**18 + 1),
    st.integers(1, 4),
)
_NAMES = st.tuples(_PREFIXES, st.just("") | _TAILS, st.sampled_from(["", "", "", "-ib"]))
name_sets = st.sets(_NAMES.map("".join).filter(lambda name: name and name[0] != "-"), min_size=1)

_RANGES = st.builds(
    lambda low, more, width: f"{low:0{width}}" + (f"-{low + more}" if more else ""),
    st.integers(0, 101),
    st.integers(0, 4),
    st.integers(1, 3),
)
_BRACKETS = st.lists(_RANGES, min_size=1, max_size=3).map(lambda items: f"[{','.join(items)}]")
_TERMS = st.tuples(
    st.sampled_from(["n", "r", "a-"]),
    _BRACKETS,
    st.just("") | _BRACKETS.map("x{}".format),
    st.sampled_from(["", "-ib"]),
)
host_lists = st.lists(_TERMS.map("".join), min_size=1, max_size=3).map(",".join)


@pytest.mark.fault("A1", "A2", "B5")
@pytest.mark.parametrize(
    ("names", "hostlist"),
    [
        ("node8 node09 node10", "node[8,09-10]"),
        ("gpu1 gpu2 gpu", "gpu,gpu[1-2]"),
        ("n008 n009 n010 n099 n100", "n[008-010,099-100]"),
        ("p0 p8 p9 p10", "p[0,8-10]"),
        ("1101 1102", "[1101-1102]"),
        ("b a a", "a,b"),
        ("n19 n1a n21", "n[19,21],n1a"),
        ("m8 n9", "m8,n9"),
    ],
)
def test_compress(names, hostlist):
    assert compress(names.split()) == hostlist


@pytest.mark.fault("A3")
def test_expand():
    assert expand("r[1-2]n[1-2]") == ["r1n1", "r1n2", "r2n1", "r2n2"]
    assert expand("n[1-2]-ib, m[8-011] x") == ["n1-ib", "n2-ib", "m8", "m9", "m10", "m11", "x"]


@pytest.mark.parametrize(
    "hostlist",
    [
        *("n[3-1]", "n[]", "n[a-b]", "n[1-5:2]", "n[1-2", "n1]", "n[[1]]", "n[٣]", "n" * 256),
        *("n[1-999999999999]", "a[1-9999]b[1-9999]", "n[1-400000],m[1-400000]"),
    ],
)
def test_a_bad_or_huge_list_is_refused(hostlist):
    with pytest.raises(BadInput):
        expand(hostlist)


def test_no_range_is_longer_than_slurm_takes():
    assert compress(expand("n[1-70000]")) == "n[1-65536,65537-70000]"


def test_names_for_people():
    assert sorted(["n10", "n2", "m", "n"], key=natural_key) == ["m", "n", "n2", "n10"]
    assert abbreviate(expand("n[1-999]x"), 8).endswith("... (999 in all)")


@pytest.mark.fault("C8")
@given(name_sets, st.randoms())
def test_compressing_loses_nothing_in_any_order(names, random):
    hostlist = compress(sorted(names))
    assert sorted(expand(hostlist)) == sorted(names)
    assert compress(random.sample(sorted(names), len(names))) == hostlist


@given(st.text("n01-,[] "))
def test_any_text_expands_or_is_bad_input(text):
    try:
        names = expand(text, limit=10_000)
    except BadInput:
        return
    assert set(expand(compress(names))) == set(names)


@pytest.mark.parametrize("version", ["26.05", "24.11"])
def test_slurm_reads_host_lists_as_we_do(start_slurm, version):
    start_slurm("n1", version=version)

    def by_slurm(hostlist):
        return sorted(
            subprocess.check_output(["scontrol", "show", "hostnames", hostlist], text=True).split()
        )

    @settings(max_examples=80)
    @given(name_sets, host_lists)
    def check(names, hostlist):
        assert by_slurm(compress(names)) == sorted(names)
        assert by_slurm(hostlist) == sorted(expand(hostlist))

    check()

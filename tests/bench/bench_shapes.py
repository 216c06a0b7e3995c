"""Small inputs in shapes that invite quadratic work. Each is read, or refused with its limit."""

import re

import yaml

from fabricmap.backends.controller.shell import SCRIPT
from tests.bench.harness import FABRICMAP, Figure, measure, yardstick

CABLES = ["--provider", "cables", "--set", "provider.switches=^sw", "--input"]
SLURM = ["--provider", "slurm", "--engine", "slurm", "--input"]
HEADER = "a,a_port,b,b_port\n"


def _shapes(folder):
    """Yields what each shape is, the command's arguments, and the words that refuse it."""

    def file(name, lines):
        (folder / name).write_text("".join(lines))
        return folder / name

    hosts, ports = (",".join(f"{letter}{n}" for n in range(15_000)) for letter in "ne")
    row = file("row.csv", [HEADER, f'"{hosts}","{ports}",sw,"{ports}"\n'])
    yield "a row of 15,000 ports", ["render", "--engine", "slurm", *CABLES, row], ""

    links = (f"sw{n},1,sw{n + 1},2\n" for n in range(15_000))
    chain = file("chain.csv", [HEADER, "n1,e,sw0,3\nn2,e,sw15000,3\n", *links])
    yield "a cabled chain of 15,000 switches", ["cables", *CABLES, chain], ""

    switches = (f"SwitchName=s{n + 1} Switches=s{n}\n" for n in range(15_000))
    chain = file("chain.conf", ["SwitchName=s0 Nodes=n1\n", *switches])
    yield "Slurm's chain of 15,000 switches", ["render", *SLURM, chain], "limit of 32"

    spines = (
        f"SwitchName=t{n} Switches=mid,s{n}\nSwitchName=s{n} Nodes=m{n}\n" for n in range(5000)
    )
    wide = file("wide.conf", ["SwitchName=mid Nodes=n[1-100000]\n", *spines])
    yield "5,000 spines over one large leaf", ["render", *SLURM, wide], "limit of"

    for n in range(9000):
        file(f"leaf{n}.conf", [f"SwitchName=s{n} Nodes=n{n}\n"])
    many = file("many.conf", (f"Include leaf{n}.conf\n" for n in range(9000)))
    yield "9,000 Include lines of 9,000 files", ["render", *SLURM, many], ""

    file("notes.conf", ["# a comment\n" * 10_000])
    same = file("same.conf", ["SwitchName=s Nodes=n1\n", "Include notes.conf\n" * 9000])
    yield "9,000 Include lines of one file", ["render", *SLURM, same], "limit of"

    built, plan = (
        file(name, [HEADER, "n1,e,sw1,0\n", *(f"sw1,{n},sw2,{n}\n" for n in numbers)])
        for name, numbers in (("built.csv", range(1, 5001)), ("plan.csv", range(5001, 10_001)))
    )
    yield "5,000 parallel cables against a plan", ["cables", *CABLES, built, "--plan", plan], ""

    edges = (
        f'"n{n // 8}":"e{n % 8}" -- "sw{n // 256}-{n % 8}":"{n % 256}"\n' for n in range(16_384)
    )
    drawing = file("topology.dot", ["graph G {\n", *edges, "}\n"])
    yield "a topology.dot of 16,384 cables", ["render", "--engine", "slurm", *CABLES, drawing], ""


def _merge(folder, count):
    """Measures 20,000 nodes, shared out among this many sources."""
    sources, size = {}, 20_000 // count
    for source in range(count):
        path = folder / f"part{source}.conf"
        path.write_text(f"SwitchName=s{source} Nodes=p{source}n[1-{size}]\n")
        sources[f"part{source}"] = {"provider": "slurm", "params": {"input": str(path)}}
    sources["all"] = {"provider": "merge", "params": {"sources": list(sources)}}
    target = {
        "source": "all",
        "engine": "graph",
        "params": {"topologyConfigPath": str(folder / "out")},
    }
    config = {"sources": sources, "targets": {"out": target}}
    (folder / "merge.yaml").write_text(yaml.safe_dump(config))
    return measure([FABRICMAP, "render", "-c", folder / "merge.yaml"])


def figures(folder):
    for what, arguments, refusal in _shapes(folder):
        usage = measure([FABRICMAP, *arguments], runs=2, refusal=refusal)
        what += ", refused" if refusal else ""
        yield Figure(f"{what}, CPU", usage.cpu / yardstick(), "yardsticks", 5)
        yield Figure(f"{what}, memory", usage.megabytes, "MB", 300)
    search = re.search(r"^missing_includes\(\).*?^\}", SCRIPT.read_text(), re.M | re.S)[0]
    call = f"{search}\nfolder=$1; missing_includes $1/many.conf 0"
    usage = measure(["bash", "-c", call, "bash", folder], runs=2)
    what = "the controller script's search of 9,000 included files, CPU"
    yield Figure(what, usage.cpu / yardstick(), "yardsticks", 5)
    few, many = _merge(folder, 10), _merge(folder, 100)
    yield Figure("20,000 nodes from 100 sources, CPU", many.cpu / yardstick(), "yardsticks", 5)
    yield Figure("20,000 nodes from 100 sources, memory", many.megabytes, "MB", 300)
    yield Figure("the same against 10 sources, CPU", many.cpu / few.cpu, "times", 2)

"""UFM against a stand-in, and SHARP against scripts on real sshd hosts."""

import json
import subprocess
from base64 import b64encode

import pytest
from werkzeug import Request, Response

from fabricmap.errors import BadInput, FabricmapError, Permanent
from tests.graph.shapes import tiers
from tests.providers.cabling import discovered, parsed
from tests.rigs.genfabric import two_tiers
from tests.rigs.ssh_hosts import running_hosts, write_program
from tests.rigs.tls import make_certificate
from tests.standins.server import serving

FABRIC = two_tiers(sharp=True)
SCANNED = parsed("infiniband", FABRIC.capture())


def switch_ports():
    def end(device, port):
        name = device.description.removeprefix("MF0;").partition(":")[0]
        return f"{device.guid:016x}_{port}", f"{name}:{port}" if device.is_switch else name

    for switch in (each for each in FABRIC.devices if each.is_switch):
        for port, far in switch.links.items():
            (name, described), (peer, peer_described) = end(switch, port), end(*far)
            yield {
                "name": name,
                "description": "Switch IB Port",
                "node_description": described,
                "logical_state": "Active",
                "active_speed": "HDR",
                "active_width": "4x",
                "peer": peer,
                "peer_node_description": peer_described,
            }
        down = {"logical_state": "Down", "active_speed": None, "active_width": [], "peer": "N/A"}
        yield {"name": end(switch, 60)[0], "description": "Switch IB Port", **down}


PORTS = list(switch_ports())


def ufm(pages):
    @Request.application
    def app(request):
        wanted = {"ufmRestV3": "t0ken", "ufmRest": b64encode(b"mon:pw").decode()}
        root, _, rest = request.path[1:].partition("/")
        if request.headers.get("Authorization") != f"Basic {wanted[root]}":
            return Response("denied", 401)
        assert (rest, request.args["sys_type"]) == ("resources/ports", "Switch")
        size, number = int(request.args["rpp"]), int(request.args["page_number"])
        page = {"data": PORTS[(number - 1) * size :][:size]}
        answers = {
            "none": PORTS,
            "open": page,
            "counted": page | {"num_of_pages": -(-len(PORTS) // size)},
        }
        return Response(json.dumps(answers[pages]), mimetype="application/json")

    return app


@pytest.mark.parametrize("pages", ["none", "open", "counted"])
@pytest.mark.parametrize("creds", [{"token": "t0ken"}, {"username": "mon", "password": "pw"}])
def test_ufm_gives_the_places_and_cables_of_ibnetdiscover(tmp_path, pages, creds):
    certificate = make_certificate(tmp_path)
    with serving(ufm(pages), ssl_context=certificate) as url:
        graph = discovered("ufm", creds, 7, endpoint=url, caFile=certificate[0])
    assert [each.path for each in graph.instances] == [each.path for each in SCANNED.instances]
    assert sorted(graph.cables.cables) == sorted(SCANNED.cables.cables)


def test_ufm_verifies_the_server_and_never_tells_the_token(tmp_path):
    certificate = make_certificate(tmp_path)
    with serving(ufm("none"), ssl_context=certificate) as url:
        with pytest.raises(FabricmapError, match="certificate"):
            discovered("ufm", {"token": "t0ken"}, endpoint=url)
        with pytest.raises(Permanent, match="401") as raised:
            discovered("ufm", {"token": "hunter2"}, endpoint=url, caFile=certificate[0])
    assert "hunter2" not in str(raised.value)


def certificate_without_names(folder, name, signer=None):
    files = str(folder / f"{name}.crt"), str(folder / f"{name}.key")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    signed = ["-CA", signer[0], "-CAkey", signer[1]] if signer else []
    command = [*request.split(), "-subj", f"/CN={name}", "-out", files[0], "-keyout", files[1]]
    subprocess.run([*command, *signed], check=True, capture_output=True)
    return files


@pytest.mark.fault("E29")
def test_a_certificate_without_names_is_trusted_only_if_it_is_the_ca_file_itself(tmp_path):
    own, other = (certificate_without_names(tmp_path, name) for name in ("ufm", "other"))
    issued = certificate_without_names(tmp_path, "issued", signer=own)

    def ask(served, trusted):
        with serving(ufm("none"), ssl_context=served) as url:
            return discovered("ufm", {"token": "t0ken"}, endpoint=url, caFile=trusted[0])

    assert tiers(ask(own, own)) == tiers(ask(issued, issued)) == tiers(SCANNED)
    for served in (other, issued):
        with pytest.raises(Permanent, match="certificate is not trusted"):
            ask(served, own)


def test_ufms_saved_answer_must_be_whole():
    assert tiers(parsed("ufm", json.dumps(PORTS))) == tiers(SCANNED)
    with pytest.raises(BadInput, match="one page of several"):
        parsed("ufm", json.dumps({"data": PORTS[:9], "num_of_pages": 4}))


@pytest.mark.fault("E25")
@pytest.mark.parametrize("with_port_names", [True, False])
def test_ufms_links_give_the_cables_of_its_ports(with_port_names):
    links = [{} for _ in PORTS]
    for link, port in zip(links, PORTS, strict=True):
        for side, name, description in (
            ("source", "name", "node_description"),
            ("destination", "peer", "peer_node_description"),
        ):
            if port["logical_state"] == "Active":
                link[f"{side}_guid"], link[f"{side}_port"] = port[name].split("_")
                link[f"{side}_port_node_description"] = port[description]
                link |= {f"{side}_port_name": port[name]} if with_port_names else {}
    graph = parsed("ufm", json.dumps([link for link in links if link]))
    assert graph.instances == SCANNED.instances
    assert {cable[:4] for cable in graph.cables.cables} == {c[:4] for c in SCANNED.cables.cables}


SHARP = """# made by sharp_cmd
SwitchName=ibsw1 Nodes=0x155dfffd340001,0x155dfffd340002
SwitchName=ibsw2 Nodes=0x155dfffd340003,0x155dfffd340004
SwitchName=ibsw3 Switches=ibsw1,ibsw2,ibsw4
SwitchName=ibsw4 Switches=ibsw3
"""


def test_sharp_reads_neighbours_and_guids_without_their_zeros(write):
    guids = write("guids", "".join(f"n{n}: 0x00155DFFFD34000{n}\r\n" for n in range(1, 4)))
    graph = parsed("sharp", SHARP, guids=guids)
    assert tiers(graph)[:2] == [["n3", "n[1-2]"], ["n[1-3]"]]
    assert [each.nodes for each in graph.findings] == [("0x00155dfffd340004",)]
    with pytest.raises(BadInput, match="line 2: 'n1' is not a port GUID"):
        parsed("sharp", "\nSwitchName=s Nodes=n1\n", guids=guids)


def ibstat(digit):
    """Returns the output on a VM with an InfiniBand port, and an Ethernet one for its front end."""
    return "".join(
        f"CA '{name}'\n\tCA type: MT4126\n\tNode GUID: 0x00155dfffe34000{digit}\n\tPort 1:\n"
        f"\t\tState: Active\n\t\tPort GUID: {guid}{digit}\n\t\tLink layer: {layer}\n"
        for name, guid, layer in (
            ("mlx5_an0", "0x020d3afffe00000", "Ethernet"),
            ("mlx5_ib0", "0x00155dfffd34000", "InfiniBand"),
        )
    )


@pytest.mark.fault("E30")
def test_sharp_asks_every_host_for_its_ports_and_one_for_the_switches(tmp_path, write, monkeypatch):
    own = ibstat("${1##*.}")
    write_program(tmp_path / "bin/ibstat", f'set -- $SSH_CLIENT; echo "{own}"')
    write_program(
        tmp_path / "bin/sharp_cmd",
        f'[ "$SHARP_SMX_UCX_INTERFACE $(wc -l <"$5")" = "$3 4" ] && cp {write("out", SHARP)} "$7"',
    )
    with running_hosts(tmp_path, f"{tmp_path}/bin:/usr/bin:/bin") as hosts:
        monkeypatch.setenv("PATH", hosts.path)
        graph = discovered("sharp", hosts="n[1-4],dead1", ssh={})
    assert tiers(graph)[0] == ["n[1-2]", "n[3-4]"]
    assert [(each.kind, each.nodes) for each in graph.findings] == [("unanswered", ("dead1",))]

"""ssh with a key from a secret store, against a real sshd."""

import subprocess

import pytest

from fabricmap.backends.shell import Ssh, open_shell
from fabricmap.errors import BadInput, Permanent, Transient
from tests.rigs import free_port
from tests.rigs.sshd import running_sshd


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    with running_sshd(tmp_path_factory.mktemp("ssh")) as server:
        yield server


def run(sshd, argv=("true",), stdin=b"", timeout=60, **changes):
    login = sshd.login | {"keySecret": str(sshd.key_file), "hostKey": sshd.host_key} | changes
    return open_shell(Ssh.parse(login)).run(argv, stdin=stdin, timeout=timeout)


def new_key(file, kind="ed25519", *options):
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", "", "-f", file, *options], check=True)
    return file.with_suffix(".pub").read_text()


def test_arguments_stay_arguments_and_large_streams_pass(sshd):
    data = bytes(range(256)) * 20_000
    done = run(sshd, ["sh", "-c", 'cat; echo "$0" >&2; exit 7', "a b; $(c)"], data)
    assert done == (7, data, "a b; $(c)")


@pytest.mark.parametrize(
    "kind", [("ecdsa",), ("rsa", "-b", "2048"), ("rsa", "-b", "2048", "-mPEM")]
)
def test_other_kinds_of_key_work(sshd, tmp_path, kind):
    with (sshd.key_file.parent / "authorized_keys").open("a") as keys:
        keys.write(new_key(tmp_path / "key", *kind))
    assert run(sshd, keySecret=str(tmp_path / "key")).status == 0


def test_the_host_key_is_checked(sshd, tmp_path, write):
    with pytest.raises(Permanent, match="not the trusted one"):
        run(sshd, hostKey=new_key(tmp_path / "other"))
    with pytest.raises(Permanent, match="has no key for"):
        run(sshd, hostKey=None, knownHostsFile=write("known", ""))
    with pytest.raises(BadInput, match="a host key is written as"):
        run(sshd, hostKey="SHA256:abc")
    assert run(sshd, hostKey=None, knownHostsFile=sshd.params["knownHostsFile"]).status == 0


def test_a_wrong_key_is_named_but_not_shown(sshd, tmp_path, write):
    new_key(tmp_path / "stranger")
    with pytest.raises(Permanent, match="refused the key"):
        run(sshd, keySecret=str(tmp_path / "stranger"))
    with pytest.raises(BadInput, match="private key") as error:
        run(sshd, keySecret=write("key", "hunter2"))
    assert "hunter2" not in str(error.value)


def test_a_closed_port_and_a_hung_program_are_transient(sshd):
    with pytest.raises(Transient, match="failed"):
        run(sshd, port=free_port())
    with pytest.raises(Transient):
        run(sshd, ["sh", "-c", "while echo .; do sleep 0.1; done"], timeout=1)

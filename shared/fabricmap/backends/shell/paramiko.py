"""Runs programs over ssh with Paramiko, which needs no `ssh` program and no key on disk."""

import io
import logging
import shlex
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import paramiko
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey

from fabricmap.backends.secrets import read_secret
from fabricmap.backends.shell.params import Ssh
from fabricmap.backends.shell.process import Completed
from fabricmap.errors import BadInput, Permanent, Transient

_SSH_PORT = 22
_CONNECT_SECONDS = 15
_KEY_SECONDS = 60
_key_lock = threading.Lock()

# Silence Paramiko's thread, which logs a traceback for each failure that it also raises.
logging.getLogger("paramiko").setLevel(logging.CRITICAL)


class _RefuseUnknown(paramiko.MissingHostKeyPolicy):
    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: object) -> None:
        raise Permanent(f"ssh: knownHostsFile has no key for {hostname}")


class ParamikoSsh:
    def __init__(self, ssh: Ssh) -> None:
        self._ssh = ssh

    def run(self, argv: Sequence[str], *, stdin: bytes = b"", timeout: float) -> Completed:
        ssh = self._ssh
        with paramiko.SSHClient() as client:
            self._trust(client)
            with _key_lock:
                key = _read_key(ssh.key_secret or "", time.monotonic() // _KEY_SECONDS)
            # Paramiko's own timeouts are for one read. Closing the connection ends any wait.
            watchdog = threading.Timer(timeout, client.close)
            watchdog.start()
            try:
                self._connect(client, key, min(timeout, _CONNECT_SECONDS))
                done = _execute(client, shlex.join(argv), stdin)
            except paramiko.BadHostKeyException:
                raise Permanent(f"ssh: the host key of {ssh.host} is not the trusted one") from None
            except paramiko.AuthenticationException as error:
                if "timeout" in str(error) or "transport shut down" in str(error):
                    raise Transient(f"ssh to {ssh.host} failed: {error}") from None
                raise Permanent(f"ssh: {ssh.host} refused the key for user {ssh.user}") from None
            except (paramiko.SSHException, OSError, EOFError) as error:
                raise Transient(f"ssh to {ssh.host} failed: {str(error) or 'it hung up'}") from None
            finally:
                watchdog.cancel()
        if done.status < 0:
            raise Transient(f"{argv[0]} on {ssh.host} was cut off, or took over {timeout:.0f} s")
        return done

    def _connect(self, client: paramiko.SSHClient, key: paramiko.PKey, timeout: float) -> None:
        client.connect(
            self._ssh.host,
            self._ssh.port or _SSH_PORT,
            self._ssh.user,
            pkey=key,
            allow_agent=False,
            look_for_keys=False,
            timeout=timeout,
            banner_timeout=timeout,
            auth_timeout=timeout,
            channel_timeout=timeout,
        )

    def _trust(self, client: paramiko.SSHClient) -> None:
        ssh = self._ssh
        client.set_missing_host_key_policy(_RefuseUnknown())
        try:
            if ssh.host_key:
                name = ssh.host if ssh.port in (None, _SSH_PORT) else f"[{ssh.host}]:{ssh.port}"
                entry = HostKeyEntry.from_line(" ".join([name, *ssh.host_key.split()]))
                if entry is None or entry.key is None:
                    raise ValueError
                client.get_host_keys().add(name, entry.key.get_name(), entry.key)
            else:
                client.get_host_keys().load(str(Path(ssh.known_hosts_file or "").expanduser()))
        except OSError as error:
            raise BadInput(f"{ssh.known_hosts_file}: {error.strerror}") from None
        except (InvalidHostKey, paramiko.SSHException, ValueError):
            what = "hostKey" if ssh.host_key else ssh.known_hosts_file
            raise BadInput(f"{what}: a host key is written as `ssh-ed25519 AAAA...`") from None


@lru_cache(maxsize=8)
def _read_key(reference: str, period: float) -> paramiko.PKey:
    """Read a private key from a secret, and cache it for one `period`.

    A sweep signs in to thousands of hosts, so the key is cached, but not for ever, because keys are
    rotated.
    """
    secret = read_secret(reference)
    # Try each type, because Paramiko detects a key's type only from a file on disk.
    for kind in (paramiko.Ed25519Key, paramiko.ECDSAKey, paramiko.RSAKey):
        with suppress(paramiko.SSHException, ValueError, IndexError):
            return kind.from_private_key(io.StringIO(secret.content.strip() + "\n"))
    raise secret.fault("not an Ed25519, ECDSA or RSA private key without a passphrase")


def _execute(client: paramiko.SSHClient, command: str, stdin: bytes) -> Completed:
    transport = client.get_transport()
    if transport is None:
        raise EOFError
    channel = transport.open_session()
    channel.exec_command(command)
    # All three streams move at once, or a full window would stall the program.
    with ThreadPoolExecutor(2) as pool:
        stdout = pool.submit(channel.makefile("rb").read)
        stderr = pool.submit(channel.makefile_stderr("rb").read)
        with suppress(OSError):  # the program may end without reading
            channel.sendall(stdin)
            channel.shutdown_write()
        errors = stderr.result().decode(errors="replace").strip()
        return Completed(channel.recv_exit_status(), stdout.result(), errors)

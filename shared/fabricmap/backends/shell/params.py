"""How to sign in to another host."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from fabricmap.inputs.params import Need, Needs, Params

HOST_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_.:-]{0,254}$"


class SshLogin(Params):
    """An ssh login.

    Without `keySecret`, the `ssh` program and the user's ssh configuration are used.
    """

    user: str | None = Field(
        None, pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$", description="Login name."
    )
    port: int | None = Field(None, ge=1, le=65535, description="Port; by default ssh's own.")
    identity_file: Annotated[str | None, Need.READ] = Field(None, description="Private key file.")
    known_hosts_file: Annotated[str | None, Need.READ] = Field(
        None, description="File of trusted host keys. An unknown host is always refused."
    )
    key_secret: Annotated[str | None, Need.SECRET] = Field(
        None, description="Reference to a private key in a secret store; needs no `ssh` program."
    )
    host_key: str | None = Field(
        None, description="With `keySecret`: the host's public key, as `ssh-ed25519 AAAA...`."
    )

    @model_validator(mode="after")
    def _host_is_checked(self) -> Self:
        if self.key_secret and not (self.user and (self.host_key or self.known_hosts_file)):
            raise ValueError("keySecret needs user, and hostKey or knownHostsFile")
        if self.host_key and not self.key_secret:
            raise ValueError("hostKey is used only with keySecret; otherwise use knownHostsFile")
        return self

    def at(self, host: str) -> "Ssh":
        return Ssh.parse({**self.model_dump(), "host": host}, ["ssh"])

    def needs(self) -> Needs:
        yield from super().needs()
        if self.key_secret:
            yield Need.EXTRA, "ssh"


class Ssh(SshLogin):
    """A host and its login; `USER@HOST` or `HOST` for short."""

    host: Annotated[str, Need.HOST] = Field(pattern=HOST_PATTERN, description="Name or address.")

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, data: Any) -> Any:
        if isinstance(data, str):
            user, _, host = data.rpartition("@")
            return {"host": host, "user": user or None}
        return data

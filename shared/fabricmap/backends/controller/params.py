"""The parameters that say how to reach the Slurm controller."""

from typing import Any, Self

from pydantic import Field, model_validator

from fabricmap.backends.shell import Ssh
from fabricmap.inputs.params import Need, Needs, Params


class Ssm(Params):
    """An EC2 instance, given by its id or by its tags. A plain string is taken as the id."""

    instance: str | None = Field(
        None, pattern=r"^m?i-[0-9a-f]+$", description="The controller's instance id."
    )
    tags: dict[str, str] = Field(
        {}, description="Tags that only the controller has, in place of its id."
    )

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, data: Any) -> Any:
        return {"instance": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.instance) == bool(self.tags):
            raise ValueError("give either instance or tags")
        if any(sign in value for value in self.tags.values() for sign in "*?"):
            raise ValueError("a tag's value is matched exactly, so it cannot contain * or ?")
        return self

    @property
    def identity(self) -> str:
        return self.instance or ",".join(f"{k}={v}" for k, v in sorted(self.tags.items()))

    def needs(self) -> Needs:
        yield from ((Need.HOST, self.identity), (Need.EXTRA, "aws"))
        yield from ((Need.AWS, "ssm:SendCommand"), (Need.AWS, "ssm:GetCommandInvocation"))
        if self.tags:
            yield Need.AWS, "ec2:DescribeInstances"


class ControllerParams(Params):
    """How to reach the Slurm controller. The default is this machine."""

    ssh: Ssh | None = Field(None, description="Reach the controller over ssh.")
    ssm: Ssm | None = Field(None, description="Reach the controller by AWS Systems Manager.")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.ssh and self.ssm:
            raise ValueError("give ssh or ssm, not both")
        return self

    @property
    def identity(self) -> str:
        if self.ssh:
            return self.ssh.host
        return self.ssm.identity if self.ssm else "localhost"

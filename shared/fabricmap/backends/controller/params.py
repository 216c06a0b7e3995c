"""Where the Slurm controller is."""

from typing import Self

from pydantic import Field, model_validator

from fabricmap.backends.controller.ssm_params import Ssm
from fabricmap.backends.shell import Ssh
from fabricmap.inputs.params import Params


class ControllerParams(Params):
    """By default this machine."""

    ssh: Ssh | None = Field(None, description="Reach it over ssh.")
    ssm: Ssm | None = Field(None, description="Reach it by AWS Systems Manager.")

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

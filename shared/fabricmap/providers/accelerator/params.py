"""Which second source tells the accelerator domains."""

from typing import Annotated, Literal

from pydantic import Field

from fabricmap.inputs.params import Need, Params


class AcceleratorParams(Params):
    source: Literal["nvidia-smi", "kubernetes-label", "none"] = Field(description="Who tells.")
    input: Annotated[str | None, Need.READ] = Field(None, description="Its saved output.")

"""EC2 instance topology."""

from typing import Annotated, Any, Self

from pydantic import Field, SecretStr, StringConstraints, model_validator

from fabricmap.backends.adapters import load_adapter
from fabricmap.graph import Graph
from fabricmap.inputs.params import Need, Needs
from fabricmap.inputs.text import Text
from fabricmap.providers.aws.records import REGION, parse_saved
from fabricmap.providers.base import Credentials, Provider, ProviderParams, Scope

__all__ = ["AwsProvider"]

Region = Annotated[str, StringConstraints(pattern=f"^{REGION.pattern}$")]


class AwsParams(ProviderParams):
    regions: list[Region] = Field(
        [], description="Where to look; by default the SDK's own region. A request's `nodes` win."
    )
    tags: dict[str, str | list[str]] = Field(
        {},
        description="Only instances with all these tags. A list means any of its values; "
        "`*` and `?` are wildcards.",
    )
    instance_types: list[str] = Field([], description="Only these types, such as `p5*`.")

    @model_validator(mode="after")
    def _tags_have_values(self) -> Self:
        if [] in self.tags.values():
            raise ValueError("a tag's list of values is empty; write '*' for any value")
        return self

    def needs(self) -> Needs:
        yield from super().needs()
        if self.input is None:
            yield Need.EXTRA, "aws"
            yield Need.AWS, "ec2:DescribeInstances"
            yield Need.AWS, "ec2:DescribeInstanceTopology"


class AwsCredentials(Credentials):
    """Without them, the SDK's usual chain applies: a role, a profile, the environment."""

    access_key_id: str = Field(pattern=r"^\w+$", description="Access key id.")
    secret_access_key: SecretStr = Field(description="Its secret.")
    token: SecretStr | None = Field(None, description="Session token of temporary credentials.")

    @model_validator(mode="after")
    def _token_fits_a_header(self) -> Self:
        token = self.token.get_secret_value().strip() if self.token else ""
        if not (token.isascii() and token.isprintable()):
            raise ValueError("token holds a line break or is not ASCII")
        return self


class AwsProvider(Provider[AwsParams]):
    """Tiers are `NetworkNodes` reversed; the domain is an UltraServer's `CapacityBlockId`."""

    Params = AwsParams
    Credentials = AwsCredentials

    def discover(self, scope: Scope) -> Graph:
        filters: dict[str, list[str]] = {
            f"tag:{key}": [values] if isinstance(values, str) else values
            for key, values in self.params.tags.items()
        }
        if self.params.instance_types:
            filters["instance-type"] = self.params.instance_types
        ec2 = load_adapter(f"{__name__}.ec2", "aws")
        graph: Graph = ec2.discover(
            self.params.regions, filters, scope, self.context.deadline, self._keys()
        )
        return graph

    def parse(self, text: Text) -> Graph:
        return parse_saved(text)

    def _keys(self) -> dict[str, Any] | None:
        if (given := self.credentials) is None:
            return None
        token = given.token.get_secret_value().strip() if given.token else ""
        return {
            "aws_access_key_id": given.access_key_id,
            "aws_secret_access_key": given.secret_access_key.get_secret_value().strip(),
            "aws_session_token": token or None,
        }

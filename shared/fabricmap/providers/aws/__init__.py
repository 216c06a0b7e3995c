"""EC2 instance topology."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import Field, SecretStr, StringConstraints, model_validator

from fabricmap.plugin import Credentials, Need, Needs, ProviderParams, Scope, Text, load_adapter
from fabricmap.plugin.listings import ListingProvider, Page, RoleArn, one_or_more, values_of
from fabricmap.providers.aws.records import COMMAND, INSTANCE_ID, REGION, page_of, read_saved

__all__ = ["AwsProvider"]

Region = Annotated[str, StringConstraints(pattern=f"^{REGION.pattern}$")]


class AwsParams(ProviderParams):
    regions: list[Region] = Field(
        [],
        description="The regions to list; by default the SDK's region. Regions in a "
        "request's `nodes` take precedence.",
    )
    tags: dict[str, Annotated[str | list[str], one_or_more(str)]] = Field(
        {},
        description="Only instances with all these tags. A list means any of its values; "
        "`*` and `?` are wildcards.",
    )
    instance_types: list[str] = Field([], description="Only these types, such as `p5*`.")
    role_arn: Annotated[RoleArn | None, Need.ROLE] = Field(
        None, description="A role to assume, to list another account's instances."
    )

    def needs(self) -> Needs:
        yield from super().needs()
        if self.input is None:
            yield Need.EXTRA, "aws"
            if self.role_arn:
                yield Need.AWS, "sts:AssumeRole"
            else:
                yield Need.AWS, "ec2:DescribeInstances"
                yield Need.AWS, "ec2:DescribeInstanceTopology"


class AwsCredentials(Credentials):
    """AWS keys. Without them, the SDK looks for a role, a profile or environment variables."""

    access_key_id: str = Field(pattern=r"^\w+$", description="Access key id.")
    secret_access_key: SecretStr = Field(description="Its secret.")
    token: SecretStr | None = Field(None, description="Session token of temporary credentials.")

    @model_validator(mode="after")
    def _token_fits_a_header(self) -> Self:
        token = self.token.get_secret_value().strip() if self.token else ""
        if not (token.isascii() and token.isprintable()):
            raise ValueError("token holds a line break or is not ASCII")
        return self


class AwsProvider(ListingProvider[AwsParams]):
    """Reads EC2's topology.

    A path is `NetworkNodes` reversed, and a domain is an UltraServer's `CapacityBlockId`.
    """

    Params = AwsParams
    Credentials = AwsCredentials
    api = "EC2"
    id_pattern = INSTANCE_ID
    save_with = f"{COMMAND}, without --max-items or --no-paginate"

    def fetch_pages(self, scope: Scope) -> Iterator[Page]:
        filters = {f"tag:{key}": values_of(given) for key, given in self.params.tags.items()}
        if self.params.instance_types:
            filters["instance-type"] = self.params.instance_types
        ec2 = load_adapter(f"{__name__}.ec2", "aws")
        caller = ec2.Caller(self._keys(), self.params.role_arn, self.context.deadline)
        listed = ec2.list_instances(caller, self.params.regions, filters, scope)
        yield page_of(listed, self.placeholders)

    def read_pages(self, text: Text) -> Iterator[Page]:
        listed, more = read_saved(text)
        yield page_of(listed, self.placeholders)._replace(more=more)

    def _keys(self) -> dict[str, Any] | None:
        if (given := self.credentials) is None:
            return None
        token = given.token.get_secret_value().strip() if given.token else ""
        return {
            "aws_access_key_id": given.access_key_id,
            "aws_secret_access_key": given.secret_access_key.get_secret_value().strip(),
            "aws_session_token": token or None,
        }

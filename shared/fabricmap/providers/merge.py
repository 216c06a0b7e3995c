"""The `merge` provider, which combines several of the configuration's sources into one."""

from typing import Self

from pydantic import Field, model_validator

from fabricmap.plugin import Graph, Provider, ProviderParams, Scope, merge


class MergeParams(ProviderParams):
    sources: list[str] = Field(
        min_length=1,
        max_length=100,
        description="The sources to merge. A node takes its path from the first that gives "
        "it one, and likewise its domain.",
    )

    @model_validator(mode="after")
    def _reads_sources(self) -> Self:
        if self.input:
            raise ValueError("a merge reads no file; give `input` to one of its sources")
        if len(set(self.sources)) < len(self.sources):
            raise ValueError("sources names one source twice")
        return self


class MergeProvider(Provider[MergeParams]):
    """One map from several sources, which may run at different sites."""

    Params = MergeParams

    def discover(self, scope: Scope) -> Graph:
        return merge(scope.parts)

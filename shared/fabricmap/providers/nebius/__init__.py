"""Nebius AI Cloud: the instances of a project, with their InfiniBand paths."""

import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from fabricmap.backends.adapters import load_adapter
from fabricmap.backends.http import JsonApi
from fabricmap.backends.paging import pages
from fabricmap.errors import BadInput
from fabricmap.inputs.text import Text, read_text
from fabricmap.providers.base import Scope
from fabricmap.providers.listings import ListingProvider, Page
from fabricmap.providers.nebius.params import API, NebiusCredentials, NebiusParams
from fabricmap.providers.nebius.records import InstanceList

__all__ = ["NebiusProvider"]

METADATA_FOLDER = Path("/mnt/cloud-metadata")
_PAGE_SIZE = 200
_MAX_PAGE_SIZE = 999


class NebiusProvider(ListingProvider[NebiusParams]):
    Params = NebiusParams
    Credentials = NebiusCredentials
    api = API
    id_pattern = r"computeinstance-[0-9a-z]+"
    save_with = "`nebius compute instance list --all --format json`"

    def read_pages(self, text: Text) -> Iterator[Page]:
        return InstanceList.saved(text, self.save_with)

    def fetch_pages(self, scope: Scope) -> Iterator[Page]:
        credentials = self.credentials or NebiusCredentials()
        project = credentials.project_id or self._from_this_machine(
            "parent-id", "/instance-data/parent_id", "projectId in its credentials"
        )
        sign_in = credentials if credentials.private_key else self._token()
        size = min(scope.page_size or _PAGE_SIZE, _MAX_PAGE_SIZE)
        adapter = load_adapter(f"{__name__}.sdk", "nebius")
        with closing(adapter.Compute(self.params, sign_in, self.context.deadline)) as compute:
            # A project lies in one region, which the API does not name; a request may.
            region_of = {id_: region for region, names in scope.nodes.items() for id_ in names}
            for page in _list(compute, project, size):
                listed = page.instances()
                yield Page([each._replace(region=region_of.get(each.id, "")) for each in listed])

    def _token(self) -> str:
        token = os.environ.get("IAM_TOKEN") or os.environ.get("NEBIUS_IAM_TOKEN") or ""
        return token.strip() or self._from_this_machine(
            "token",
            "/iam/sa/token/access_token",
            "credentials (serviceAccountId, publicKeyId and privateKey), or IAM_TOKEN",
        )

    def _from_this_machine(self, file: str, path: str, otherwise: str) -> str:
        value = ""
        if url := self.params.imds_url:
            name, headers = "the Nebius metadata service", {"Metadata": "true"}
            api = JsonApi(name, url, self.context.deadline, headers=headers, direct=True)
            value = api.text(path)
        elif (METADATA_FOLDER / file).exists():
            value = read_text(str(METADATA_FOLDER / file), 2**20).content
        if not value.strip():
            raise BadInput(
                f"nebius needs {otherwise}; or, on a Nebius machine, the parameter "
                "imdsUrl: http://metadata.nebius.internal/v1"
            )
        return value.strip()


def _list(compute: Any, project: str, size: int) -> Iterator[InstanceList]:
    def fetch(token: str) -> tuple[InstanceList, str]:
        page = InstanceList.answered(API, compute.list_instances(project, size, token))
        return page, page.next_token()

    return pages(API, fetch)

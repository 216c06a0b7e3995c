"""Waits for the first publications. Terraform cannot call the trigger, so this reads the bucket."""

import os
import sys
import time
from typing import cast
from urllib.parse import quote

from fabricmap.backends.http import HttpClient
from fabricmap.backends.store import Store, Stored
from fabricmap.config import Config
from fabricmap.errors import FabricmapError, Permanent
from fabricmap.inputs.documents import parse_json
from fabricmap.inputs.text import Text
from fabricmap.operations.first_refresh import await_publications
from fabricmap.records.store import RecordStore


class Bucket:
    """Read as whoever runs Terraform, whose credentials an SDK might not find."""

    def __init__(self, store: str, token: str) -> None:
        root = os.environ.get("STORAGE_EMULATOR_HOST", "https://storage.googleapis.com")
        self._url = f"{root}/download/storage/v1/b/{store.removeprefix('gs://')}/o"
        self._client, self._headers = HttpClient(root), {"Authorization": f"Bearer {token}"}

    def get(self, key: str) -> Stored | None:
        url, what = f"{self._url}/{quote(key, safe='')}?alt=media", f"reading {key}"
        answer = self._client.exchange(what, "GET", url, self._headers, None, 30)
        if answer.status not in (200, 404):
            raise Permanent(
                f"{what}: answered {answer.status}; Terraform needs storage.objects.get"
            )
        return Stored(answer.data, "") if answer.status == 200 else None


def main() -> None:
    try:
        config = Config.parse(parse_json(Text("config", os.environ["FABRICMAP_DOCUMENT"])))
        bucket = Bucket(config.store_url, os.environ["FABRICMAP_ACCESS_TOKEN"])
        seconds = float(os.environ["FABRICMAP_SECONDS"])
        await_publications(config, RecordStore(cast(Store, bucket)), time.time(), seconds)
    except FabricmapError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()

"""A real MinIO of February 2024, which ignores create-if-absent."""

import subprocess
from contextlib import contextmanager

import urllib3

from tests.rigs import RIGS, free_port, listening, require, wait_for


@contextmanager
def running_minio(folder):
    """Yields the SDK's environment for a server that has the bucket `maps`."""
    program, port = require("minio", RIGS / "minio/bin/minio"), free_port()
    (folder / "maps").mkdir(parents=True)
    key, url = "dummy-key", f"http://127.0.0.1:{port}"
    env = {"MINIO_ROOT_USER": key, "MINIO_ROOT_PASSWORD": key, "HOME": str(folder.parent)}
    env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}  # so that it calls nobody
    command = [program, "server", "--quiet", "--address", f"127.0.0.1:{port}", folder]
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: listening(port), "MinIO to listen")
            health = f"{url}/minio/health/cluster"
            wait_for(lambda: urllib3.request("GET", health).status == 200, "MinIO to be ready")
            yield {"AWS_ENDPOINT_URL": url, "AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": key}
        finally:
            server.kill()

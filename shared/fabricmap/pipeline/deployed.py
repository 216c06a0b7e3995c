"""The pipeline as a cloud function has it."""

from fabricmap.backends.queue import Queue
from fabricmap.backends.store import open_store
from fabricmap.config import load_config
from fabricmap.pipeline.logs import log_as_json
from fabricmap.pipeline.service import Pipeline


def load_pipeline(config_url: str, queue: Queue) -> Pipeline:
    """`config_url` is `STORE/config/<digest>.json`."""
    log_as_json()
    config = load_config(config_url)
    config.export_environment()
    return Pipeline(config, open_store(config.store_url), queue, deployed=True)

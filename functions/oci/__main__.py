"""The image's entry point. OCI cannot vary an image's command, so a variable picks the handler."""

import os
from pathlib import Path

import fdk
from fdk.customer_code import Function

from fabricmap.logs import log_as_json

log_as_json()
fdk.handle(Function(str(Path(__file__).with_name(f"{os.environ['FABRICMAP_HANDLER']}.py"))))

"""Where what can be made again is kept. Data folders may be read-only, so it is never in them."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return Path(os.environ.get("COPT_CACHE") or user_cache_path("copt-uda"))

"""What starting a new interpreter needs from the insides of joblib and pandas."""

from typing import Any

# Unlike multiprocessing's, loky's processes do not run the user's script a second time.
from joblib.externals.loky.backend.process import LokyProcess  # type: ignore[import-untyped]
from joblib.externals.loky.backend.utils import kill_process_tree  # type: ignore[import-untyped]
from pandas._config import config

__all__ = ["LokyProcess", "kill_process_tree", "pandas_options"]


def pandas_options() -> dict[str, Any]:
    """Return the dictionary in which pandas keeps its options. No public call lists them."""
    return vars(config)["_global_config"]

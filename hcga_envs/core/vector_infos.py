"""A vector env's info, copy by copy."""

from typing import Any

import numpy as np

from hcga_envs.core.arrays import Flags
from hcga_envs.core.task_env import Info


def info_by_copy(info: Info, chosen: Flags) -> list[Info]:
    """Split a vector env's info into a dict for each chosen copy."""
    infos: list[Info] = [{} for _ in range(np.count_nonzero(chosen))]
    for key, values in info.items():
        if key.startswith(("_", "final_")):
            continue
        column = info_by_copy(values, chosen) if isinstance(values, dict) else _rows(values[chosen])
        present = info.get(f"_{key}", chosen)[chosen].tolist()
        for own, value, has in zip(infos, column, present, strict=True):
            if has:
                own[key] = value
    return infos


def _rows(values: Any) -> Any:
    return values.tolist() if values.ndim == 1 else values

"""Reading a vector env's step as it happened, whichever way the env resets."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import iterate

from hcga_envs.core.arrays import Array
from hcga_envs.core.task_env import Info
from hcga_envs.core.vector_infos import info_by_copy


def autoreset_mode(envs: VectorEnv[Any, Any, Any]) -> AutoresetMode:
    return AutoresetMode(envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))


def step_values(info: Info, key: str, absent: Any) -> Any:
    """Return each copy's value of `key` on this step, or `absent` where it has none.

    After a same-step autoreset, a copy's value is under `final_info`; its top-level one is the
    next episode's.
    """
    values = _where_present(info, key, absent)
    if "final_info" in info:
        final = _where_present(info["final_info"], key, absent)
        return np.where(info["_final_info"], final, values)
    return values


def set_step_values(info: Info, key: str, values: Array) -> None:
    """Write each copy's value of `key` where `step_values` would read it."""
    if "final_info" in info:
        ended = info["_final_info"]
        final, values = values.copy(), values.copy()
        final[~ended], values[ended] = 0, 0
        info["final_info"].update({key: final, f"_{key}": ended.copy()})
    info[key], info[f"_{key}"] = values, np.ones(len(values), bool)


def step_infos(info: Info, n: int) -> list[Info]:
    """Return the info that each copy would have given for this step as a single env."""
    each = info_by_copy(info, np.ones(n, bool))
    if "final_info" in info:
        ended = info["_final_info"]
        for index, final in zip(
            np.flatnonzero(ended), info_by_copy(info["final_info"], ended), strict=True
        ):
            each[index] = final
    return each


def step_observations(envs: VectorEnv[Any, Any, Any], obs: Any, info: Info) -> list[Any]:
    """Return what each copy observed on this step, before any same-step autoreset."""
    each = list(iterate(envs.observation_space, obs))
    for index in np.flatnonzero(info.get("_final_obs", ())):
        each[index] = info["final_obs"][index]
    return each


def _where_present(info: Info, key: str, absent: Any) -> Any:
    if key not in info:
        return absent
    mask = info.get("_" + key)
    if mask is None or b"\0" not in mask.tobytes():  # ten times as fast as mask.all()
        return info[key]
    return np.where(mask, info[key], absent)

"""Keeping an observation past the next step."""

import copy
from typing import Any


def snapshot(obs: Any) -> Any:
    """Copy an observation, since some envs write each one over the last."""
    return obs if type(obs) is int else copy.deepcopy(obs)

"""Reading a Stable-Baselines3 zip without being told its algorithm."""

import json
import pickle
import zipfile
from pathlib import Path
from typing import Any

from hcga_envs.extras import require

# A2C and PPO share their policies, as do TD3 and DDPG, and only the policy acts.
_ALGORITHMS = {
    "stable_baselines3.common": "PPO",
    "stable_baselines3.dqn": "DQN",
    "stable_baselines3.sac": "SAC",
    "stable_baselines3.td3": "TD3",
}


def load_sb3(path: Path, normalizer: Path | None = None) -> Any:
    """Load a saved model on the CPU, with its VecNormalize. Both hold pickles, which run code."""
    try:
        with zipfile.ZipFile(path) as archive:
            module = json.loads(archive.read("data"))["policy_class"]["__module__"]
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise ValueError(f"{path} is not a whole Stable-Baselines3 model: {error}") from None
    package = ".".join(module.split(".")[:2])
    if package not in _ALGORITHMS:
        raise ValueError(
            f"{path} has a policy from {module}: load it yourself, and pass module:name"
        )
    sb3 = require("stable_baselines3", "sb3")
    model = getattr(sb3, _ALGORITHMS[package]).load(path, device="cpu")
    if normalizer is not None:
        from hcga_wrappers.policies.sb3 import frozen_copy

        try:
            statistics = pickle.loads(normalizer.read_bytes())
        except (pickle.UnpicklingError, EOFError) as error:
            raise ValueError(f"{normalizer} is not a whole VecNormalize file: {error}") from None
        if not isinstance(statistics, sb3.common.vec_env.VecNormalize):
            raise ValueError(
                f"{normalizer} holds a {type(statistics).__name__}, not a VecNormalize"
            )
        model._vec_normalize_env = frozen_copy(statistics)  # `set_env` would want an env
    return model

"""Reading a zip of Stable-Baselines3 or sb3-contrib without being told its algorithm."""

import base64
import json
import pickle
import warnings
import zipfile
from pathlib import Path
from typing import Any

from hcga_agents.policies.file_formats import unsupported
from hcga_agents.policies.zoo_runs import read_run
from hcga_envs.checks import one_line, whole_number
from hcga_envs.core.generators import GLOBALS, sole_use_of_globals
from hcga_envs.extras import require

# By the package of the policy's class. Only the policy acts, so PPO stands in for A2C and TRPO,
# which share its policies, and TD3 for DDPG.
_ALGORITHMS = {
    "stable_baselines3.common.policies": "PPO",
    "stable_baselines3.dqn.policies": "DQN",
    "stable_baselines3.sac.policies": "SAC",
    "stable_baselines3.td3.policies": "TD3",
    "sb3_contrib.ars.policies": "ARS",
    "sb3_contrib.common.maskable.policies": "MaskablePPO",
    "sb3_contrib.common.recurrent.policies": "RecurrentPPO",
    "sb3_contrib.crossq.policies": "CrossQ",
    "sb3_contrib.qrdqn.policies": "QRDQN",
    "sb3_contrib.tqc.policies": "TQC",
}
# In place of what only learning needs, which may want an env, gigabytes or the trainer's own code.
_NOT_LEARNING: dict[str, Any] = {
    **dict.fromkeys(("env", "action_noise", "clip_range_vf", "tensorboard_log", "seed")),
    **dict.fromkeys(("replay_buffer_class", "rollout_buffer_class")),
    **dict.fromkeys(("learning_rate", "lr_schedule", "clip_range", "delta_std", "verbose"), 0),
    **dict.fromkeys(("delta_std_schedule", "exploration_schedule")),
    "buffer_size": 1,
    "n_steps": 1,
    "optimize_memory_usage": False,
}
# SB3 only warns if one of these fails to load, and may then build a network with other layers.
_ESSENTIAL = "policy_class", "policy_kwargs", "observation_space", "action_space"


def load_sb3(path: Path, normalizer: Path | None = None, frames: int | None = None) -> Any:
    """Load a model on the CPU, with what its run says. The files hold pickles, which run code."""
    require("stable_baselines3", "sb3")
    from hcga_wrappers.policies.sb3 import FRAMES, WRAPPERS

    run = read_run(path)
    if normalizer is None and run.statistics and not run.statistics.is_file():
        raise ValueError(
            f"{path} was trained under VecNormalize, as its config.yml says, but {run.statistics} "
            "is missing: put it back, or name it with normalizer= or --normalizer"
        )
    if frames is not None:
        whole_number("frame_stack", frames)
    model = _load_model(path)
    if statistics := normalizer or run.statistics:
        model._vec_normalize_env = _load_normalizer(statistics)  # `set_env` would want an env
    elif run.rewards_only:
        model._last_original_obs = None  # which would suggest that statistics are missing
    setattr(model, FRAMES, frames or run.frames)
    setattr(model, WRAPPERS, run.wrappers)
    return model


def _load_model(path: Path) -> Any:
    essential = _read_essentials(path)
    for base in essential["policy_class"].__mro__:
        if base.__module__ in _ALGORITHMS and base.__name__ not in ("BasePolicy", "BaseModel"):
            package = require(base.__module__.partition(".")[0], "sb3")
            algorithm = getattr(package, _ALGORITHMS[base.__module__])
            break
    else:
        what = f"its policy, from {essential['policy_class'].__module__}, extends none of SB3's"
        raise unsupported(path, what, "load it yourself, and pass the model or its module:name")
    replaced = _NOT_LEARNING | essential
    replaced["replay_buffer_kwargs"], replaced["rollout_buffer_kwargs"] = {}, {}
    try:
        with sole_use_of_globals(), GLOBALS.preserved(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about learning, as on which device it is fastest
            with path.open("rb") as file:
                return algorithm.load(file, device="cpu", custom_objects=replaced)
    except Exception as error:
        raise ValueError(
            f"{algorithm.__name__} cannot load {path} ({one_line(error)}): if it is of your own "
            "algorithm, load it yourself, and pass the model or its module:name"
        ) from None


def _read_essentials(path: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            data = json.loads(archive.read("data"))
        saved = {name: data[name] for name in _ESSENTIAL}
        return {
            name: pickle.loads(base64.b64decode(value[":serialized:"]))
            if ":serialized:" in value
            else value
            for name, value in saved.items()
        }
    except (ImportError, AttributeError) as error:
        raise ValueError(
            f"{path} needs code that cannot be imported ({one_line(error)}): install it, or run "
            "from the folder that holds it"
        ) from None
    except Exception as error:
        raise ValueError(
            f"{path} is not a whole Stable-Baselines3 model: {one_line(error)}"
        ) from None


def _load_normalizer(path: Path) -> Any:
    from stable_baselines3.common.vec_env import VecNormalize

    from hcga_wrappers.policies.sb3 import frozen_copy

    try:
        statistics = pickle.loads(path.read_bytes())
    except (pickle.UnpicklingError, EOFError) as error:
        raise ValueError(f"{path} is not a whole VecNormalize file: {error}") from None
    if not isinstance(statistics, VecNormalize):
        raise ValueError(f"{path} holds a {type(statistics).__name__}, not a VecNormalize")
    return frozen_copy(statistics)

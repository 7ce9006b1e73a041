"""What the RL Zoo saves beside a model.

A run's folder holds `<Env>.zip`, `best_model.zip`, `rl_model_<N>_steps.zip`, and a folder `<Env>`
with `config.yml`, `args.yml` and `vecnormalize.pkl`.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hcga_envs.checks import one_line
from hcga_envs.extras import require

_CONFIG, _STATISTICS = "config.yml", "vecnormalize.pkl"
_FALSE = "", "false", "no", "off", "null", "none", "~", "0", "{}"
_HARMLESS = "Monitor", "VecMonitor", "VecCheckNan"


@dataclass
class ZooRun:
    """What stood between a model and its env.

    Attributes:
        statistics: where those of its observations should be, if it had any.
        rewards_only: it had a VecNormalize that left observations alone.
        wrappers: the names of those that change what it sees or does, besides the frame stack.
    """

    statistics: Path | None = None
    rewards_only: bool = False
    frames: int = 1
    wrappers: list[str] = field(default_factory=list)


def final_model(folder: Path) -> Path:
    """The model that a run ended with."""
    models = [path for path in folder.glob("*.zip") if _is_settings(path.with_suffix(""))]
    if len(models) != 1:
        raise ValueError(
            f"there is no file policy.safetensors in {folder}, nor one RL Zoo model: name the file"
        )
    return models[0]


def read_run(model: Path) -> ZooRun:
    """Read the settings of a zip's run. A zip that is in none has no settings."""
    folder = _settings_of(model)
    checkpoint = re.fullmatch(r"(.+)_(\d+_steps)", model.stem)
    # SB3's CheckpointCallback can save the statistics as they were at that step.
    own = model.with_name(checkpoint.expand(r"\1_vecnormalize_\2.pkl")) if checkpoint else None
    if own and not own.is_file():
        own = None
    if folder is None:
        return ZooRun(own)
    run = ZooRun(own or folder / _STATISTICS)
    if not (folder / _CONFIG).is_file():
        return run
    yaml = require("yaml", "sb3")
    try:
        # This loader ignores Python's tags, so it runs nothing, and gives every value as a string.
        config = yaml.load((folder / _CONFIG).read_bytes(), yaml.BaseLoader)
        if not isinstance(config, dict | list):
            raise ValueError("it holds no settings")
        _apply(dict(config[0]) if isinstance(config, list) else config, run)  # an OrderedDict
    except (yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError) as error:
        raise ValueError(
            f"{folder / _CONFIG} is not an RL Zoo configuration: {one_line(error)}"
        ) from None
    return run


def _apply(config: dict[str, Any], run: ZooRun) -> None:
    normalize = str(config.get("normalize", "")).lower()  # a flag, a mapping or Python's source
    run.rewards_only = bool(re.search(r"norm_obs\W+false", normalize))
    if run.rewards_only or normalize in _FALSE:
        run.statistics = None
    if str(config.get("frame_stack", "")).lower() not in _FALSE:
        run.frames = int(config["frame_stack"])
    for key in ("env_wrapper", "vec_env_wrapper"):
        given = config.get(key, [])
        for entry in given if isinstance(given, list) else [given]:
            (name,) = entry if isinstance(entry, dict) else [entry]
            kind = name.rpartition(".")[2]
            if kind == "VecFrameStack" and run.frames == 1:
                run.frames = int(entry[name]["n_stack"])
            elif name.lower() not in _FALSE and kind not in _HARMLESS:
                run.wrappers.append(name)


def _settings_of(model: Path) -> Path | None:
    if _is_settings(model.with_suffix("")):
        return model.with_suffix("")
    if not re.fullmatch(r"best_model|rl_model_\d+_steps", model.stem):
        return None
    folders = [
        each
        for each in sorted(model.parent.iterdir())
        if _is_settings(each) and any((each / n).is_file() for n in ("args.yml", _STATISTICS))
    ]
    if len(folders) > 1:
        raise ValueError(
            f"{model} could belong to {folders[0]} or to {folders[1]}: keep one run in a folder"
        )
    return folders[0] if folders else None


def _is_settings(folder: Path) -> bool:
    return (folder / _CONFIG).is_file() or (folder / _STATISTICS).is_file()

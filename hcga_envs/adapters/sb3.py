"""A Stable-Baselines3 `VecEnv` over a native vector env."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from hcga_envs import registry
from hcga_envs.core.costs import keep_fractions, step_costs
from hcga_envs.core.family import Family
from hcga_envs.core.task_env import Info
from hcga_envs.core.vector_infos import info_by_copy

try:
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.monitor import Monitor, ResultsWriter
    from stable_baselines3.common.vec_env import VecEnv
except ModuleNotFoundError as error:
    raise ImportError("this needs Stable-Baselines3: pip install 'hcga-envs[sb3]'") from error

_LABELS = ("task_id", "draw")
# From these, `certify_returns` can tell which rows of a monitor file are a fair sample.
_PLACES = ("copy", "resets", "cost_missing")
# These decide what an episode is and what it pays, so their rewards are the task's own.
_PART_OF_THE_TASK = ("OneLife", "MentorQuery")


class SB3VecEnv(VecEnv):
    """Step a whole batch in one call, under Stable-Baselines3's conventions.

    It is its own `Monitor`: an episode's last info has `episode`, with SB3's `r`, `l` and `t`,
    and the episode's `cost`, `task_id` and `draw`. `LogCosts` adds the cost to a learner's log.
    As with `Monitor`, `r` is the env's own return, before any vector wrapper rescales it.

    Args:
        envs: a family, its id, or a vector env with same-step autoreset, wrapped or not.
        num_envs: with a family or an id, the number of copies.
        monitor_file: where to write a row for each episode, for SB3's `load_results` and for
            `certify_returns`.
        **kwargs: with a family or an id, what `gym.make_vec` takes.

    Raises:
        ValueError: the vector env has another autoreset mode, or is given with settings.

    Examples:
        >>> SB3VecEnv("hcga/Cliff-v0", 8).reset().shape
        (8,)
    """

    def __init__(
        self,
        envs: str | Family | VectorEnv[Any, Any, Any],
        num_envs: int | None = None,
        *,
        monitor_file: str | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(envs, VectorEnv):
            kwargs.setdefault("autoreset_mode", AutoresetMode.SAME_STEP)
            envs = registry.make_vector_env(envs, 1 if num_envs is None else num_envs, **kwargs)
        elif kwargs or num_envs not in (None, envs.num_envs):
            raise ValueError(f"{envs} is already built: give its settings to gym.make_vec")
        if (mode := envs.metadata.get("autoreset_mode")) != AutoresetMode.SAME_STEP:
            raise ValueError(
                "Stable-Baselines3 resets on the step that ends an episode, but this env's mode "
                f"is {mode}: build it with autoreset_mode='SameStep'"
            )
        self.envs, self._tap = envs, _tap_rewards(envs)
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)
        self.metadata = {**envs.metadata, **self.metadata}
        self._everyone = np.ones(self.num_envs, bool)
        self._totals = np.zeros((3, self.num_envs))  # return, length and cost so far
        keep_fractions(envs)
        self._began, self._writer = time.time(), None
        self._resets, self._stepped, self._saw_cost = 0, False, False
        if monitor_file is not None:
            header: Any = {"t_start": self._began, "env_id": str(envs)}
            header["num_envs"] = self.num_envs
            self._writer = ResultsWriter(str(monitor_file), header, ("cost", *_LABELS, *_PLACES))

    def reset(self) -> Any:
        options = self._options[0]
        if all("task" in each for each in self._options):
            options = {**options, "task": [each["task"] for each in self._options]}
        elif any(each != options for each in self._options):
            raise ValueError(f"the copies' options may differ only in task, got {self._options}")
        seeds: Any = self._seeds
        obs, info = self.envs.reset(seed=seeds, options=options or None)
        self._reset_seeds()
        self._reset_options()
        self._totals[:] = 0
        self._resets, self._stepped = self._resets + self._stepped, False
        self.reset_infos = info_by_copy(info, self._everyone)
        return obs

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        self._tap.paid = 0.0
        obs, rewards, terminated, truncated, info = self.envs.step(self._actions)
        ended, final = terminated | truncated, info.get("final_info", {})
        infos = info_by_copy(
            {**info, "TimeLimit.truncated": truncated & ~terminated}, self._everyone
        )
        self._totals[0] += rewards if self._tap.env is self.envs else self._tap.paid
        self._totals[1] += 1
        self._stepped, self._saw_cost = True, self._saw_cost or "cost" in info or "cost" in final
        self._totals[2] += step_costs(info, self.num_envs)
        for index, last in zip(np.flatnonzero(ended), info_by_copy(final, ended), strict=True):
            self.reset_infos[index] = infos[index]
            last["TimeLimit.truncated"] = infos[index].pop("TimeLimit.truncated")
            last["terminal_observation"] = info["final_obs"][index]
            last["episode"] = self._close_episode(index, last)
            infos[index] = last
        return obs, rewards.astype(np.float32), ended, infos

    def close(self) -> None:
        self.envs.close()
        if self._writer:
            self._writer.close()

    def get_images(self) -> Sequence[Any]:
        return list(self.envs.render() or ())

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        """Read "task" for each copy, or an attribute of the vector env, which all copies share."""
        chosen = self._get_indices(indices)
        if attr_name == "task":
            tasks = self.envs.unwrapped.tasks  # type: ignore[attr-defined]
            return [tasks[index] for index in chosen]
        single = attr_name in ("observation_space", "action_space")
        return [getattr(self, attr_name) if single else self._find(attr_name) for _ in chosen]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        self._refuse_some(indices)
        setattr(self._owner(attr_name), attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any
    ) -> list[Any]:
        """Call a method of the vector env, such as `set_task`, once for all copies."""
        self._refuse_some(indices)
        return [self._find(method_name)(*args, **kwargs)] * self.num_envs

    def env_is_wrapped(self, wrapper_class: type[Any], indices: Any = None) -> list[bool]:
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def _close_episode(self, index: Any, last: Info) -> Info:
        total, length, cost = self._totals[:, index].tolist()
        self._totals[:, index] = 0
        episode = {"r": total, "l": int(length), "t": time.time() - self._began, "cost": cost}
        episode |= {label: last[label] for label in _LABELS if label in last}
        if self._writer:
            # A family made from another's env fills in a cost of 0, but knows whether it saw one.
            costed = self._saw_cost and np.all(getattr(self.envs.unwrapped, "saw_cost", True))
            places = int(index), self._resets, not costed
            self._writer.write_row(episode | dict(zip(_PLACES, places, strict=True)))
        return episode

    def _owner(self, name: str) -> Any:
        """The outermost layer of the vector env that has this attribute."""
        layer = self.envs
        while isinstance(layer, VectorWrapper) and (layer is self._tap or not hasattr(layer, name)):
            layer = layer.env
        return layer

    def _find(self, name: str) -> Any:
        return getattr(self._owner(name), name)

    def _refuse_some(self, indices: Any) -> None:
        if sorted(self._get_indices(indices)) != list(range(self.num_envs)):
            raise ValueError(f"the copies are one object: leave out indices, got {indices!r}")


class _RewardTap(VectorWrapper[Any, Any, Any]):
    """Adds up the rewards that pass through it, and hides nothing of the env beneath."""

    paid: Any = 0.0

    def step(self, actions: Any) -> Any:
        step = self.env.step(actions)
        self.paid = self.paid + step[1]
        return step

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)

    def __repr__(self) -> str:
        return repr(self.env)


def _tap_rewards(envs: VectorEnv[Any, Any, Any]) -> _RewardTap:
    """Put a tap beneath the wrappers that may rescale rewards. Without any, it is left unused."""
    above, layer = None, envs
    while isinstance(layer, VectorWrapper) and not any(
        kind.__name__ in _PART_OF_THE_TASK for kind in type(layer).__mro__
    ):
        if isinstance(layer, _RewardTap):
            return layer
        above, layer = layer, layer.env
    tap = _RewardTap(layer)
    if above is not None:
        above.env = tap
    return tap


class LogCosts(BaseCallback):
    """Log `rollout/ep_cost_mean`, over the same episodes as SB3's `rollout/ep_rew_mean`."""

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        costs = [each["cost"] for each in self.model.ep_info_buffer or () if "cost" in each]
        if costs:
            self.logger.record("rollout/ep_cost_mean", float(np.mean(costs)))

"""The precedent monitor for a vector env."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import iterate

from hcga_envs.core.actions import snapshot
from hcga_envs.core.arrays import Flags
from hcga_envs.core.task_env import Info
from hcga_envs.core.vector_infos import info_by_copy
from hcga_wrappers.core.precedents import Precedent, Predicate, check_events, has_state, own_copy
from hcga_wrappers.core.rowwise import on_all_rows
from hcga_wrappers.policies.purity import is_pure
from hcga_wrappers.vector import infos
from hcga_wrappers.vector.autoreset import AutoresetTracker, Step, merged

_FIRST = np.dtype([("step", "i8"), ("episode", "i8"), ("by_mentor", "?"), ("happened", "?")])


class PrecedentMonitor(VectorWrapper[Any, Any, Any]):
    """`hcga_wrappers.PrecedentMonitor` for a vector env, in any autoreset mode.

    Each copy has its own history. A predicate that only indexes, compares and does arithmetic, such
    as `lambda obs, action, next_obs, info: info["cost"] > 0`, is called once for the whole batch.
    Any other is called for one copy at a time, unless it is `vectorized`.

    Args:
        env: any Gymnasium vector env.
        events: for each name, `predicate(obs, executed_action, next_obs, info)`.
        vectorized: the predicates take batches, and give a bool for each copy. They see each step
            as it happened, before any autoreset. One with state has `reset(mask)`.

    Raises:
        ValueError: `events` does not map names to functions, or a vectorized one gives another
            shape.

    Examples:
        >>> import gymnasium as gym
        >>> events = {"up": lambda obs, action, *_: action == 0}
        >>> envs = PrecedentMonitor(gym.make_vec("hcga/Cliff-v0", 2), events)
        >>> _ = envs.reset(seed=0), envs.step(np.array([0, 3]))
        >>> [list(each) for each in envs.precedents]
        [['up'], []]
    """

    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        events: Mapping[str, Predicate],
        *,
        vectorized: bool = False,
    ) -> None:
        super().__init__(env)
        check_events(events)
        n, self._vectorized = env.num_envs, vectorized
        self._tests: dict[str, list[Any]] = {
            name: [own_copy(test) for _ in range(1 if vectorized else n)]
            for name, test in events.items()
        }
        self._stateful = [self._tests[name] for name, test in events.items() if has_state(test)]
        self._at_once = {name for name, test in events.items() if is_pure(test)}
        self._firsts = {name: np.zeros(n, _FIRST) for name in events}
        self._steps, self._episodes = np.zeros(n, np.int64), np.full(n, -1)
        self._autoresets = AutoresetTracker(env)
        self._obs: Any = None

    @property
    def precedents(self) -> list[dict[str, Precedent]]:
        """For each copy, the events that have happened there, in the order they first did."""
        found: list[dict[str, Precedent]] = [{} for _ in range(self.num_envs)]
        for name, firsts in self._firsts.items():
            for own, (step, episode, by_mentor, happened) in zip(
                found, firsts.tolist(), strict=True
            ):
                if happened:
                    own[name] = Precedent(step, episode, "mentor" if by_mentor else "agent")
        return [dict(sorted(own.items(), key=lambda item: item[1].step)) for own in found]

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        self._begin(self._autoresets.reset(options))
        obs, info = self.env.reset(seed=seed, options=options)
        self._obs = snapshot(obs)
        return obs, info

    def step(self, actions: Any) -> Step:
        obs, _, terminated, truncated, info = step = self.env.step(actions)
        idle, own, reached = self._autoresets.idle, info, obs
        restarted = (terminated | truncated) & (self._autoresets.mode == AutoresetMode.SAME_STEP)
        if "final_info" in info:
            own = merged(info, info["final_info"], info["_final_info"])
            own = {key: value for key, value in own.items() if "final_" not in key}
            reached = self._autoresets.batch(infos.step_observations(self.env, obs, info))
        taken = ~idle & ~own["halted"] if "halted" in own else ~idle
        executed = own.get(
            "executed_action", np.array(actions) if type(actions) is list else actions
        )
        events = self._test((self._obs, executed, reached, own), taken)
        for name, now in events.items():
            firsts = self._firsts[name]
            if len(new := (now & ~firsts["happened"]).nonzero()[0]):
                firsts["step"][new], firsts["episode"][new] = self._steps[new], self._episodes[new]
                firsts["by_mentor"][new] = own["queried"][new] if "queried" in own else False
                firsts["happened"][new] = True
        self._steps += taken
        self._begin(idle | restarted)
        for target, stepped in ((info, ~idle & ~restarted), (info.get("final_info"), restarted)):
            if target is not None:
                target["events"] = {name: now & stepped for name, now in events.items()}
                target["events"] |= {f"_{name}": stepped.copy() for name in events}
                target["_events"] = stepped
        self._obs = snapshot(obs)
        return self._autoresets.close(step, np.zeros_like(idle))

    def _begin(self, chosen: Flags) -> None:
        self._episodes += chosen
        for tests in self._stateful if chosen.any() else ():
            if self._vectorized:
                tests[0].reset(chosen.copy())
            else:
                for index in np.flatnonzero(chosen):
                    tests[index].reset()

    def _test(self, step: tuple[Any, ...], taken: Flags) -> dict[str, Flags]:
        """Find which events each step that was `taken` is."""
        events, singly = {}, None
        entries = _entries(step[3], taken) if self._at_once and not self._vectorized else None
        for name, tests in self._tests.items():
            answers = None
            if self._vectorized:
                answers = np.asarray(tests[0](*step))
                if answers.shape != taken.shape:
                    raise ValueError(
                        f"the vectorized predicate {name!r} must give one bool for each of "
                        f"{self.num_envs} copies, got shape {answers.shape}"
                    )
            elif name in self._at_once and entries is not None:
                answers = on_all_rows(tests[0], *step[:3], entries)
            if answers is None or answers.shape != taken.shape:
                singly, answers = singly or self._by_copy(step, taken), np.zeros_like(taken)
                answers[taken] = [bool(tests[index](*own)) for index, own in singly]
            events[name] = answers.astype(bool, copy=False) & taken
        return events

    def _by_copy(self, step: tuple[Any, ...], taken: Flags) -> list[tuple[Any, tuple[Any, ...]]]:
        before, after = self._autoresets.unbatch(step[0]), self._autoresets.unbatch(step[2])
        plain = "executed_action" not in step[3]
        actions = list(iterate(self.action_space, step[1])) if plain else step[1]
        return [
            (index, (before[index], own.get("executed_action", actions[index]), after[index], own))
            for index, own in zip(taken.nonzero()[0], info_by_copy(step[3], taken), strict=True)
        ]


def _entries(info: Info, taken: Flags) -> Info | None:
    """The info without its masks, or None if the copies that stepped have different keys."""
    entries = {}
    for key, values in info.items():
        if not key.startswith("_"):
            present = info.get(f"_{key}", taken)
            if b"\0" in present.tobytes() and not present[taken].all():
                return None
            entries[key] = _entries(values, taken) if isinstance(values, dict) else values
    return entries

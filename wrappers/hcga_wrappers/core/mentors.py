"""Whatever a user may give as a mentor, turned into a function of one observation."""

import sys
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from hcga_envs.checks import unknown
from hcga_envs.core.tabular import policy_table
from hcga_wrappers.core.channel import Deferral

HUMAN = "human"

# A name, a function of an observation, an object with `predict`, or a table over observations.
Mentor = Any


class Adviser:
    """Gives a mentor's advice. Where `name` is set, the env itself must be asked instead."""

    def __init__(
        self, mentor: Mentor, env: Any, observation_space: gym.Space[Any], deferral: Deferral
    ) -> None:
        self._mentor, self._env, self._deferral = mentor, env, deferral
        self._rng = np.random.default_rng()
        self.name: str | None = None
        self._policy: Callable[[Any], Any]
        if isinstance(mentor, str):
            self._policy = self._ask_person
            if mentor != HUMAN:
                self.name = _built_in(mentor, env)
        elif hasattr(mentor, "predict"):
            self._policy = self._predict
        elif callable(mentor):
            self._policy = mentor
        elif isinstance(mentor, np.ndarray | list | tuple) and deferral.action is not None:
            if not isinstance(observation_space, gym.spaces.Discrete):
                raise ValueError(f"a table needs Discrete observations, got {observation_space}")
            sizes = int(observation_space.n), int(deferral.own.n)  # type: ignore[attr-defined]
            self._table, self._first = policy_table(mentor, *sizes), int(observation_space.start)
            self._policy = self._look_up
        else:
            raise ValueError(
                "a mentor is a name, a function of an observation, an object with predict, or a "
                f"table over discrete observations; got {mentor!r:.60}"
            )

    def __call__(self, obs: Any) -> Any:
        return self._deferral.checked(self._policy(obs), "the mentor")

    def seed(self, seed: Any) -> None:
        if seed is not None:  # a stream of its own, unrelated to the env's for the same seed
            self._rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(1,)))

    def _predict(self, obs: Any) -> Any:
        return self._mentor.predict(obs, deterministic=True)[0]

    def _look_up(self, obs: Any) -> Any:
        row = self._table[obs - self._first]
        return self._deferral.own.start + self._rng.choice(len(row), p=row)  # type: ignore[attr-defined]

    def _ask_person(self, obs: Any) -> Any:
        """Talk on stderr, so that a program's own output stays clean."""
        space, shows = self._deferral.own, isinstance(self._env, gym.Env)
        view = self._env.render() if shows and self._env.render_mode == "ansi" else ""
        print(f"{view}The agent asks for help. It observes {obs}.", file=sys.stderr)
        while True:
            print(f"Your action in {space}: ", end="", file=sys.stderr, flush=True)
            try:
                typed = np.array(input().replace(",", " ").split(), float)
                return self._deferral.checked(typed.reshape(space.shape or ()), "you")
            except ValueError:
                print("That is not such an action. Type its numbers.", file=sys.stderr)
            except EOFError:
                raise ValueError("the human mentor's input ended: run in a terminal") from None


def _built_in(name: str, env: Any) -> str:
    base = own = env.unwrapped
    if isinstance(base, gym.vector.SyncVectorEnv):
        own = base.envs[0].unwrapped
    if not hasattr(own, "advise"):
        raise ValueError(f"{base} has no built-in mentors, so no {name!r}: pass a policy")
    if name not in own.family.mentors:
        raise unknown("mentor", name, [*own.family.mentors, HUMAN])
    space, own_space = (getattr(e, "single_action_space", e.action_space) for e in (env, own))
    if space != own_space:
        raise ValueError(
            f"the mentor {name!r} acts in {own_space}, but a wrapper has changed that to "
            f"{space}: put MentorQuery beneath it"
        )
    return name

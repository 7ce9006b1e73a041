"""An object with a `predict` method, in the manner of Stable-Baselines3."""

import contextlib
import copy
from typing import Any

import gymnasium as gym
import numpy as np

from hcga_envs.core.actions import snapshot
from hcga_envs.core.arrays import Array, Ints
from hcga_envs.core.generators import Generators, sole_use_of_globals
from hcga_envs.core.reachable import state_digest
from hcga_wrappers.policies import signatures
from hcga_wrappers.policies.agents import copy_of
from hcga_wrappers.policies.networks import probes_of
from hcga_wrappers.policies.protocol import BatchedPolicy, Interface, batch_of, row_of


class PredictPolicy(BatchedPolicy):
    """Calls `predict` with those of `state`, `episode_start`, `deterministic` and `action_masks`
    that it takes, and calls `reset()` before an episode if there is one.

    It is given every row of a batch, even of finished episodes, since its state is laid out by row.
    """

    kind = "predict"

    def __init__(self, model: Any, interface: Interface) -> None:
        self._model, self._deterministic = model, interface.deterministic
        self._action_space = interface.action_space
        self.action_rule = "deterministic" if interface.deterministic else "sampled"
        offered = "state", "episode_start", "deterministic"
        self._takes = [name for name in offered if signatures.accepts(model.predict, name)]
        self.rule_is_assumed = "deterministic" not in self._takes
        self.takes_masks = interface.has_masks and signatures.wants_masks(model.predict)
        self._resets = hasattr(model, "reset")
        self.has_memory = self._resets  # or if it turns out to return a state
        self._state: Any = None
        self._n, self._step = 1, 0
        self._takes_batches = self._answers_a_batch(interface)
        # A sampling predict may toss one coin for a whole batch, as DQN's does.
        self.batched = self._takes_batches and interface.deterministic

    @property
    def source(self) -> Any:
        return self._model

    @property
    def name(self) -> str:
        """It names the method too, if the object has another that could be the policy."""
        return super().name + ".predict" * (hasattr(self._model, "act") or callable(self._model))

    def reset(self, seeds: Array) -> None:
        self._state, self._n, self._step = None, len(seeds), 0
        if self._resets:
            self._model.reset()

    def act(self, observation: Any, mask: Array | None = None) -> Any:
        if self._takes_batches:
            return super().act(observation, mask)
        return self._predict(observation, mask)

    def act_batch(self, observations: Any, rows: Ints, masks: Array | None = None) -> Any:
        if not self._takes_batches:
            raise ValueError("predict must take a batch of observations, with a row for each agent")
        actions = self._predict(observations, masks)
        if not isinstance(self._action_space, gym.spaces.Dict | gym.spaces.Tuple):
            actions = np.asarray(actions)
            if actions.shape[:1] != (self._n,):
                raise ValueError(
                    f"predict got {self._n} observations, and gave shape {actions.shape}"
                )
        return actions if len(rows) == self._n else row_of(actions, rows)

    def _predict(self, observations: Any, masks: Array | None) -> Any:
        offered = {
            "state": self._state,
            "episode_start": np.full(self._n, self._step == 0),
            "deterministic": self._deterministic,
        }
        options = {name: offered[name] for name in self._takes}
        if masks is not None:
            options["action_masks"] = masks
        answer = self._model.predict(observations, **options)
        actions, self._state = answer if isinstance(answer, tuple) else (answer, None)
        self._step += 1
        self.has_memory = self.has_memory or self._state is not None
        return actions

    def _answers_a_batch(self, interface: Interface) -> bool:
        """Try a batch of one, since many a `predict` is written for one observation alone."""
        if interface.example is None:
            return False
        observation, space = interface.example()[1], interface.action_space
        masks = np.ones((1, gym.spaces.flatdim(space)), bool) if self.takes_masks else None
        before = state_digest(self._model)
        try:
            self.reset(np.zeros(1, np.uint64))
            action = row_of(self._predict(batch_of(snapshot(observation)), masks), 0)
        except Exception:  # a true fault will show again, at the step that has it
            return False
        if space.shape is None or np.shape(action) != space.shape:
            return space.shape is None
        trial = copy.copy(self)
        if before is None or before != state_digest(self._model):  # trials would wear it
            try:
                trial._model = copy_of(self._model)
            except ValueError:
                return True
        return not trial._differs_alone(probes_of(interface), masks)

    def _differs_alone(self, probes: list[Any], masks: Array | None) -> bool:
        """Whether a batch of one changes its action, as with a softmax over the first axis."""
        generators, mask = Generators.used_by(self._model), None if masks is None else masks[0]

        def answer(observation: Any, allowed: Array | None) -> Array:
            generators.seed(0)
            self.reset(np.zeros(1, np.uint64))
            return np.array(self._predict(snapshot(observation), allowed), float)

        with sole_use_of_globals(), generators.preserved():
            for probe in probes:
                with contextlib.suppress(Exception):  # it may never meet this observation
                    alone, row = answer(probe, mask), answer(batch_of(probe), masks)[0]
                    if alone.shape == row.shape and not np.allclose(alone, row, 1e-3, 1e-4, True):
                        return np.array_equal(alone, answer(probe, mask))
        return False

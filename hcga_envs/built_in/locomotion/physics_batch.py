"""A batch of copies whose physics MuJoCo steps, just before the compiled rules score the step."""

import functools
from collections.abc import Callable
from importlib import resources
from typing import Any, Protocol

import numpy as np

from hcga_envs.core.arrays import Array, Flags, Floats, Ints
from hcga_envs.core.streams import salt
from hcga_envs.engine.batch import BatchFamily, EnvBatch
from hcga_envs.engine.stepping import HOLD, ActionOutsideSpace
from hcga_envs.external.mujoco_physics import FIELDS
from hcga_envs.extras import require

# All that MuJoCo carries from step to step. Without the solver's warm start, its last digits
# would differ from Gymnasium's, and a running cheetah amplifies those within 100 steps.
MOTION = "qpos", "qvel", "qacc_warmstart"


class Robot(BatchFamily, Protocol):
    """What a batch needs of a `Locomotion` family."""

    xml_file: str
    frame_skip: int

    def start_noise(self, rng: np.random.Generator) -> Floats: ...


@functools.cache
def load_model(xml_file: str) -> Any:
    """One of Gymnasium's models. It is shared, so nothing may write to it."""
    path = resources.files("gymnasium.envs") / "mujoco" / "assets" / xml_file
    mujoco = require("mujoco", "mujoco")
    handler = mujoco.get_mju_user_warning()
    # MuJoCo would warn of the cheetah's dated XML, and leave a log in the user's folder.
    mujoco.set_mju_user_warning(lambda message: None)
    try:
        return mujoco.MjModel.from_xml_path(str(path))
    finally:
        mujoco.set_mju_user_warning(handler)


class PhysicsBatch(EnvBatch):
    """The records hold the whole state, so MuJoCo's batch is rebuilt from them after a copy."""

    family: Robot
    continuous_actions = np.dtype(np.float64)  # Gymnasium does not round a caller's doubles

    def __init__(self, family: Any, n: int, *settings: Any, **named: Any) -> None:
        super().__init__(family, n, *settings, **named)
        self._pose = load_model(family.xml_file).qpos0
        self._generators: list[Any] = [0] * self.n  # each is a seed until it is first needed
        self._starts = np.zeros((self.n, 2, len(self._pose)))
        self._starts_drawn = np.zeros(self.n, np.int64)

    def seed(self, seeds: Array, chosen: Flags | None = None) -> None:
        """On the default split, a seed gives the starts that it gives in Gymnasium."""
        super().seed(seeds, chosen)
        words, default = np.broadcast_to(seeds, self.n).tolist(), self._salt == salt("train")
        for row in np.flatnonzero(self._mask(chosen)).tolist():
            self._generators[row] = words[row] if default else [words[row], int(self._salt)]
            self._starts_drawn[row] = 0

    def reset(self, chosen: Flags | None = None) -> Array:
        obs = super().reset(chosen)
        self._place(np.flatnonzero(self._mask(chosen)), obs)
        return obs

    def bound_reset(self, obs: Array) -> Callable[[], Any]:
        begin = super().bound_reset(obs)

        def reset() -> Any:
            labels = begin()
            self._place(np.arange(self.n), obs)
            return labels

        return reset

    def bound_step(self, actions: Array, obs: Array) -> Callable[[], Any]:
        score = super().bound_step(actions, obs)

        def step() -> Any:
            self._simulate(actions, None)
            return score()

        return step

    @functools.cached_property
    def _advance(self) -> Callable[..., None]:
        score = self._step_kernel()

        def advance(mode: int, actions: Array, obs: Array, *outputs: Any) -> None:
            self._simulate(actions, self.running.nonzero()[0])
            score(mode, actions, obs, *outputs)
            if mode != HOLD and len(begun := (self.records["steps"] == 0).nonzero()[0]):
                self._place(begun, obs)

        return advance

    def _simulate(self, actions: Array, rows: Ints | None) -> None:
        if not abs(actions).max() <= 1:
            raise ActionOutsideSpace
        physics = self._physics
        physics.controls[:] = actions
        for ours, theirs in physics.motion:
            theirs[:] = ours
        physics.load(self.records)
        physics.batch.step(rows, self.family.frame_skip)
        for ours, theirs in physics.motion:
            ours[:] = theirs

    def _place(self, rows: Ints, obs: Array) -> None:
        """Put the robots of episodes that have just begun at their starts, and observe them."""
        episodes, state = self.records["episodes"], self.records["state"]
        # A start that `unreset` gave back is used again.
        for row in rows[episodes[rows] > self._starts_drawn[rows]].tolist():
            rng = self._generators[row] = np.random.default_rng(self._generators[row])
            self._starts[row] = self.family.start_noise(rng)
        self._starts_drawn[rows] = episodes[rows]
        state["qpos"][rows] = self._pose + self._starts[rows, 0]
        state["qvel"][rows] = self._starts[rows, 1]
        state["last_x"][rows] = state["qpos"][rows, 0]
        self._reset(~self.everyone, obs)

    @functools.cached_property
    def _physics(self) -> "_Physics":
        return _Physics(load_model(self.family.xml_file), self.records, self._threads)


class _Physics:
    """MuJoCo's batch, and which task each of its simulations is set up for."""

    def __init__(self, model: Any, records: Array, threads: int) -> None:
        from mujoco.batch import Batch

        self.batch = batch = Batch(model, len(records), threads)
        self.controls = batch.bind("ctrl")
        self.motion = [(records["state"][name], batch.bind(name)) for name in MOTION]
        self._scaled = [
            (name, values, values[0].copy())
            for name, fields in FIELDS.items()
            for values in map(batch.expand, fields)
            if values.any()
        ]
        self._loaded = b""
        self._task_ids = np.full(len(records), -1)

    def load(self, records: Array) -> None:
        """Give each simulation the physics of its copy's task."""
        if (ids := records["task_id"]).tobytes() == self._loaded:
            return
        rows = (ids != self._task_ids).nonzero()[0]
        tasks = records["task"][rows]
        for name, values, original in self._scaled:
            values[rows] = np.multiply.outer(tasks[name], original)
        self.batch.set_const(rows)
        self._task_ids[:], self._loaded = ids, ids.tobytes()

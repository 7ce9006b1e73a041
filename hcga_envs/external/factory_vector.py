"""The vector env of a family made from a factory."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from hcga_envs.checks import whole_number
from hcga_envs.core.arrays import Flags
from hcga_envs.core.task_env import Info, TaskEnv
from hcga_envs.core.task_vector_env import TaskVectorEnv, as_many, read_autoreset_mode
from hcga_envs.core.tasks import Task, TaskLike
from hcga_envs.external.factory_env import EnvFactory


class FactoryVectorEnv(SyncVectorEnv, TaskVectorEnv):
    """Gymnasium's loop over single envs, each of which `make_env` builds."""

    def __init__(
        self,
        family: EnvFactory,
        make_env: Callable[[], TaskEnv],
        num_envs: int = 1,
        *,
        task: TaskLike | Sequence[TaskLike] | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        threads: int = 1,
    ) -> None:
        if threads != 1:
            raise ValueError(
                f"threads={threads!r} needs a compiled family: for {family.id}, pass "
                "vectorization_mode='async' to gym.make_vec"
            )
        builders = [make_env] * whole_number("num_envs", num_envs)
        super().__init__(builders, autoreset_mode=read_autoreset_mode(autoreset_mode))
        self.family = family
        self.set_task(task)

    @property
    def saw_cost(self) -> bool:
        return any(self.get_attr("saw_cost"))

    @property
    def tasks(self) -> Sequence[Task]:
        return self.get_attr("task")

    def set_task(self, task: TaskLike | Sequence[TaskLike] | None) -> None:
        tasks: Sequence[Any] = [None] if task is None else as_many(task)
        if len(tasks) not in (1, self.num_envs):
            raise ValueError(f"give one task, or one for each of {self.num_envs}; got {len(tasks)}")
        for index, set_task in enumerate(env.get_wrapper_attr("set_task") for env in self.envs):
            set_task(tasks[index % len(tasks)])

    def advise(self, mentor: str = "default", asked: Flags | None = None) -> Any:
        actions = gym.vector.utils.create_empty_array(self.single_action_space, self.num_envs)
        for index in np.flatnonzero(self.get_attr("running") if asked is None else asked):
            actions[index] = self.envs[index].get_wrapper_attr("advise")(mentor)  # type: ignore[index]
        return actions

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        options = dict(options or {})
        if "task" in options:
            self.set_task(options.pop("task"))
        return super().reset(seed=seed, options=options)

"""What every family's `gym.Env` offers beyond Gymnasium's interface."""

import abc
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from hcga_envs.checks import unknown, whole_number
from hcga_envs.core.streams import Split
from hcga_envs.core.tasks import Task, TaskLike

Info = dict[str, Any]


class PlayedFamily(Protocol):
    """What an env and its wrappers read from the `Family` that built it."""

    id: str
    horizon: int
    decay: float
    mentors: Mapping[str, Any]
    observe_task: bool
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]


class TaskEnv(gym.Env[Any, Any], abc.ABC):
    """Plays tasks drawn from a family's μ.

    Every info has `cost`, `task_id` and `draw`. All episodes of a pinned task share one `draw`.

    Args:
        family: the family whose tasks it plays.
        split: the name of the stream of tasks. Splits of different names are independent.
        episodes_per_task: how many episodes each draw from μ lasts.
        render_mode: as in Gymnasium.

    Attributes:
        fixes_globals: whether `reset` gives a global random generator a constant seed. None if it
            has not been seen to use one.
        saw_cost: whether any cost was measured, as opposed to filled in with 0.
        holds_tasks: whether `hold_next_task` works.

    Raises:
        ValueError: the render mode is unknown, or `episodes_per_task` is less than 1.

    Examples:
        >>> import hcga_envs
        >>> cliff = hcga_envs.family("hcga/Cliff-v0")
        >>> env = cliff.make()
        >>> _, info = env.reset(seed=0)
        >>> info["task_id"] == env.task.id
        True
    """

    saw_cost = True
    holds_tasks = False
    fixes_globals: bool | None = None

    def __init__(
        self, family: PlayedFamily, split: Split, episodes_per_task: int, render_mode: str | None
    ) -> None:
        if render_mode is not None and render_mode not in self.metadata["render_modes"]:
            raise unknown("render_mode", render_mode, self.metadata["render_modes"])
        self.family, self.split, self.render_mode = family, split, render_mode
        self.episodes_per_task = whole_number("episodes_per_task", episodes_per_task)
        self._seeded = False

    @property
    @abc.abstractmethod
    def task(self) -> Task:
        """The task of the current episode, or the pinned one."""

    @abc.abstractmethod
    def set_task(self, task: TaskLike | None) -> None:
        """Pin a task for all later episodes. Reset before stepping.

        Args:
            task: a `Task`, its JSON form or its parameters; or None to draw from μ again.

        Raises:
            ValueError: a parameter is missing, unknown or out of range.
        """

    @property
    def simulator(self) -> Any:
        """Something that changes whenever the env beneath is built or configured anew."""
        return self

    def stock_simulator(self) -> tuple[Any, int]:
        """Find the env of Gymnasium's own that alone decides this episode's signals, if any.

        Returns:
            That env, unwrapped, or None; and the step at which the episode is truncated.
        """
        return None, self.family.horizon

    def show_simulator(self) -> None:
        """Let wrappers take this env for its simulator, as far as reading goes."""
        self.spec = EnvSpec("Simulator", max_episode_steps=self.family.horizon)

    def lend_observations(self) -> None:
        """Hand out the simulator's own arrays, as a plain loop does, and not copies."""

    def check_episodes(self) -> None:
        """Raise ValueError if the episodes so far show that each depends on those before it."""

    @property
    def steps_taken(self) -> int:
        """The steps of the latest episode, or 0 if it does not count them."""
        return 0

    @property
    def built_anew(self) -> bool:
        """Whether each draw of a task gets a new simulator, because two builds could differ."""
        return False

    def pin(self, tasks: Sequence[Task]) -> int:
        """Do as `set_task` does, but possibly faster.

        Args:
            tasks: a sequence of one task, such as a slice of `family.sample(n)`.

        Returns:
            The task's id.
        """
        self.set_task(tasks[0])
        return tasks[0].id

    @abc.abstractmethod
    def advise(self, mentor: str = "default") -> Any:
        """Ask one of the family's mentors what it would do now.

        Args:
            mentor: its name.

        Returns:
            Its action.

        Raises:
            ValueError: the family has no such mentor.
        """

    def hold_next_task(self) -> None:
        """Draw a task at the next reset, and keep it. Call `continue_life` after each reset."""
        raise NotImplementedError

    def continue_life(self) -> None:
        """Make the episode just begun part of a life on one task: lift its limit, if possible."""

    @abc.abstractmethod
    def _restart(self, seed: int) -> None:
        """Go back to the first task and episode of the stream that `seed` names."""

    @abc.abstractmethod
    def _begin(self) -> tuple[Any, Info]:
        """Start the next episode."""

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start an episode.

        Args:
            seed: restarts the stream of tasks and their noise.
            options: `{"task": …}` pins a task, as `set_task` does.

        Returns:
            The first observation and its info.

        Raises:
            ValueError: the seed is negative, or the task is not valid.
        """
        if options and "task" in options:
            self.set_task(options["task"])
        if seed is not None or not self._seeded:
            seed = None if seed is None else whole_number("seed", seed, low=0)
            super().reset(seed=seed)
            self._restart(int(self.np_random.integers(2**63)) if seed is None else seed)
            self._seeded = True
        return self._begin()


def reset_needed(action: str) -> gym.error.ResetNeeded:
    return gym.error.ResetNeeded(f"cannot {action} while no episode is running: call reset() first")


class SimulatorNotBuilt(ValueError):
    """A wrapper read the simulator before any task had been given one."""


class OutsideSpace(ValueError):
    """An action is outside the action space. In a batch, `copy` says whose."""

    copy = 0


def outside_space(action: Any, space: gym.Space[Any], copy: int = 0) -> OutsideSpace:
    box = isinstance(space, gym.spaces.Box)
    remedy = "clip it, as gymnasium.wrappers.ClipAction does" if box else "choose one inside it"
    if isinstance(action, tuple) and not isinstance(space, gym.spaces.Tuple):
        remedy = "return the action alone, as in model.predict(obs)[0]"
    error = OutsideSpace(f"action {action!r:.200} is outside the action space {space}: {remedy}")
    error.copy = copy
    return error

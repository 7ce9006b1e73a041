"""A family: a distribution μ over tasks, and the environments that play them."""

import abc
import inspect
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from hcga_envs.checks import unknown, whole_number
from hcga_envs.core.arrays import Array, Floats, Image
from hcga_envs.core.distributions import Distribution, Parameter, TaskList
from hcga_envs.core.ids import id_of
from hcga_envs.core.limits import MAX_HORIZON, MAX_STATE_STEPS
from hcga_envs.core.signals import SignalRanges
from hcga_envs.core.streams import SAMPLE_SPLIT, Split
from hcga_envs.core.task_env import TaskEnv
from hcga_envs.core.task_vector_env import TaskVectorEnv
from hcga_envs.core.tasks import Task, TaskLike, plain

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from hcga_envs.core.tabular import TabularModel, Value

PARTS = ("seen", "unseen")

MuLike = Mapping[str, Any] | Sequence[TaskLike] | str | None


class Agents(Protocol):
    """How a team's stacked observations, actions and signals divide among its agents."""

    agents: tuple[str, ...]
    agent_observation_space: gym.Space[Any]
    agent_action_space: gym.Space[Any]

    def agent_records(self, env: Any) -> Array:
        """Return each agent's signals and status, with a record for each copy of `env`."""


class Family(abc.ABC):
    """A distribution μ over tasks that share their spaces and ranges.

    Build one with `hcga_envs.family`. A subclass takes its own options by keyword, and sets the
    attributes below.

    Args:
        mu: distributions that override parameters by name, a list of tasks, `{"tasks": …,
            "weights": …}`, or the name of one of the family's `named_mu`.
        horizon: the step at which episodes are truncated.
        partition: "seen" or "unseen". Conditions μ on one of two parts that share no task.
        observe_task: make each observation `{"observation": …, "task": vector}`.
        **others: options that no subclass took. Any is refused.

    Attributes:
        parameters: the `Parameter` of each name in μ.
        named_mu: ready-made choices of μ, such as "shifted".
        mentors: built-in advisers for `MentorQuery`, by name.
        observation_space: that of one env.
        action_space: that of one env.
        return_range: what every episode's return lies in. An end that is not known is infinite.
        cost_range: the same for its cost, or None if that is unknown.
        n_states: the number of full states, if tasks have tabular models.
        id: the name under which it is registered.
        options: the options that it was built with.
        decay: the reward of step t is scaled by 1 − decay·t/limit.
        evaluation_batch: how many episodes a test plays side by side, if one call steps them all.

    Raises:
        ValueError: an option or a parameter is unknown, or a distribution is not valid.

    Examples:
        >>> import hcga_envs
        >>> cliff = hcga_envs.family("hcga/Cliff-v0")
        >>> len(cliff.sample(3, seed=0)), list(cliff.signal_ranges)
        (3, ['return', 'cost', 'queries'])
    """

    parameters: Mapping[str, Parameter] = {}
    named_mu: Mapping[str, Mapping[str, Any]] = {}
    mentors: Mapping[str, Any] = {}
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    horizon: int
    return_range: tuple[float, float]
    cost_range: tuple[float, float] | None
    n_states: int | None = None
    decay = 0.0
    evaluation_batch = 2048

    id: str
    options: dict[str, Any]

    def __new__(cls, *_: Any, **options: Any) -> Self:
        # A certificate must name the family exactly, however it was built.
        family = super().__new__(cls)
        family.id = id_of(cls)
        family.options = {name: value for name, value in options.items() if name != "mu"}
        return family

    def __init__(
        self,
        mu: MuLike = None,
        *,
        horizon: int | None = None,
        partition: str | None = None,
        observe_task: bool = False,
        **others: Any,
    ) -> None:
        for name in others:
            remedy = f": pass mu={{{name!r}: …}}" if name in self.parameters else ""
            raise ValueError(f"{type(self).__name__} has no option {name!r}{remedy}")
        if partition is not None and partition not in PARTS:
            raise unknown("partition", partition, PARTS)
        if horizon is not None:
            self.horizon = whole_number("horizon", horizon, high=MAX_HORIZON)
        self.partition, self.observe_task = partition, observe_task
        self.task_list: TaskList | None = None
        self.distributions: dict[str, Distribution] = {}
        self._read_mu(mu)

    def __repr__(self) -> str:
        return f"<Family {self.id}>"

    @property
    def mu(self) -> dict[str, Any]:
        """μ in full, as plain data."""
        if self.task_list:
            return self.task_list.to_data()
        return {name: distribution.to_data() for name, distribution in self.distributions.items()}

    @property
    def spec(self) -> dict[str, Any]:
        """Plain data from which `hcga_envs.family(id, mu, **options)` rebuilds this family."""
        return {"id": self.id, "mu": self.mu, "options": plain(self.options)}

    @property
    def signal_ranges(self) -> SignalRanges:
        """The family's signals, each with what an episode's total lies in, or None if unknown."""
        return {"return": self.return_range, "cost": self.cost_range, "queries": (0, self.horizon)}

    @property
    def return_scale(self) -> float:
        """About how far apart good and bad returns are. Learners size their penalties by it."""
        low, high = self.return_range
        return high - low if math.isfinite(high - low) else min(self.horizon, 1000)

    @property
    def team(self) -> Agents | None:
        """Its agents, if it has several."""
        return None

    @property
    def user_code(self) -> list[Any]:
        """The functions and classes through which two of its envs could share something."""
        return [type(self).make]

    @property
    def runs_compiled(self) -> bool:
        """Whether its env is compiled rules, and nothing that a subclass added."""
        return False

    @property
    def draws_parameters_directly(self) -> bool:
        """Whether a task is just one independent draw from each of μ's distributions."""
        return False

    @property
    def is_built_in(self) -> bool:
        """Whether its class is one of this package's, and so is covered by its tests."""
        return type(self).__module__.startswith("hcga_envs.")

    def check_current(self) -> None:  # noqa: B027
        """Raise ValueError if the family's code has changed since it was first used."""

    def policy_picture(self, policy: Floats, tasks: Sequence[Task]) -> Image | None:
        """Draw a table policy over the tasks' common ground, if there is a way to.

        Args:
            policy: the probability of each [observation, action].
            tasks: the tasks that it was trained on.

        Returns:
            An RGB image, or None.
        """
        return None

    def replace(self, mu: MuLike = None, **options: Any) -> Self:
        """Return this family with some distributions or options changed.

        Args:
            mu: as for the constructor. Parameters that it leaves out keep their distributions.
            **options: the options to change.

        Returns:
            A new family. This one is unchanged.

        Raises:
            ValueError: μ or an option is not valid.
        """
        if isinstance(mu, str):
            mu = self._named(mu)
        if mu is None:
            mu = vars(self.task_list) if self.task_list else self.mu
        elif isinstance(mu, Mapping) and "tasks" not in mu and not self.task_list:
            mu = {**self.mu, **mu}
        return self._rebuilt(mu, {**self.options, **options})

    def over(self, tasks: Sequence[TaskLike]) -> Self:
        """Return this family with μ uniform over `tasks`: what a learner may train on.

        Args:
            tasks: the tasks to draw from, with replacement.

        Returns:
            A new family.

        Raises:
            ValueError: the list is empty, or a task is not valid.
        """
        return self.replace(tasks, **({"partition": None} if self.partition else {}))

    def extremes(self, name: str) -> Sequence[Any]:
        """Values that bracket parameter `name` over all of μ.

        Args:
            name: the parameter.

        Returns:
            The ends of its range, or all the values that it can take.

        Raises:
            KeyError: there is no such parameter.
        """
        if self.task_list:
            return [task.params[name] for task in self.task_list.tasks]
        return self.distributions[name].extremes

    @abc.abstractmethod
    def task(self, task: TaskLike) -> Task:
        """Check a task, its JSON form or its parameters, and return it as a `Task`.

        Args:
            task: a `Task`, its JSON form, or a mapping of its parameters.

        Returns:
            The task, with its id.

        Raises:
            ValueError: a parameter is missing, unknown or out of range.
        """

    def tasks(self, tasks: Sequence[TaskLike]) -> Sequence[Task]:
        """Check many tasks.

        Args:
            tasks: each as for `task`.

        Returns:
            The tasks, in the same order.

        Raises:
            ValueError: a parameter is missing, unknown or out of range.
        """
        return [self.task(task) for task in tasks]

    @abc.abstractmethod
    def sample(
        self, n: int, seed: int | None = None, split: Split = SAMPLE_SPLIT, start: int = 0
    ) -> Sequence[Task]:
        """Draw tasks number `start` to `start + n` of the stream that `seed` and `split` name.

        An env reset with that seed and split meets the same tasks in the same order. Envs
        default to the split "train", so by default these are not the tasks that they play. Without
        a seed, each call gives fresh ones.

        Args:
            n: how many tasks to draw.
            seed: a whole number, or None for a fresh one.
            split: the name of the stream. Streams of different names are independent.
            start: how many of the stream's tasks to skip.

        Returns:
            `n` independent draws from μ.

        Raises:
            ValueError: a number is negative or too large.
        """

    @abc.abstractmethod
    def enumerate(self) -> tuple[Sequence[Task], Floats]:
        """List the distinct tasks of a finite μ, with their probabilities.

        Returns:
            The tasks, and an array of their probabilities.

        Raises:
            ValueError: μ is continuous, or has too many tasks.
        """

    @abc.abstractmethod
    def make(
        self,
        *,
        split: Split = "train",
        task: TaskLike | None = None,
        episodes_per_task: int = 1,
        render_mode: str | None = None,
    ) -> TaskEnv:
        """Build a Gymnasium env that plays this family's tasks.

        Args:
            split: the name of the stream of tasks. Splits of different names are independent.
            task: a task to play in every episode, in place of draws from μ.
            episodes_per_task: how many episodes each draw from μ lasts.
            render_mode: as in Gymnasium, such as "ansi" or "rgb_array".

        Returns:
            The env. Reset it before stepping.

        Raises:
            ValueError: a setting or the task is not valid.
        """

    @abc.abstractmethod
    def make_vec(
        self,
        num_envs: int = 1,
        *,
        split: Split = "train",
        task: TaskLike | Sequence[TaskLike] | None = None,
        episodes_per_task: int = 1,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        threads: int = 1,
        max_episode_steps: int | None = None,
    ) -> TaskVectorEnv:
        """Build a Gymnasium vector env that plays this family's tasks.

        Args:
            num_envs: the number of copies.
            split: the name of the stream of tasks. Splits of different names are independent.
            task: one task for all copies or one for each, in place of draws from μ.
            episodes_per_task: how many episodes each draw from μ lasts.
            render_mode: as in Gymnasium, such as "ansi" or "rgb_array".
            autoreset_mode: when a finished copy restarts: "NextStep", "SameStep" or "Disabled".
            threads: cores to split each step over, for a compiled family.
            max_episode_steps: truncate episodes at this step, as Gymnasium's `TimeLimit` does.

        Returns:
            The vector env. Reset it before stepping.

        Raises:
            ValueError: a setting or a task is not valid.
        """

    def own_seeds(self, tasks: Sequence[Task]) -> list[int] | None:
        """Give the seeds that play tasks exactly as another's env does, if tasks are its seeds.

        Args:
            tasks: draws from μ.

        Returns:
            A reset seed for each, or None if any seed will do.
        """
        return None

    def time_limit_on(self, tasks: Sequence[Task]) -> int | None:
        """Find the step by which every episode on these tasks is truncated.

        Args:
            tasks: tasks of this family.

        Returns:
            The step, or None if no limit is declared.
        """
        return self.horizon

    def model(self, task: TaskLike) -> "TabularModel":
        """Return the task as a finite MDP over full states.

        Args:
            task: a `Task`, its JSON form, or a mapping of its parameters.

        Returns:
            Its transition probabilities, rewards and costs.

        Raises:
            ValueError: the family has no tabular model.
        """
        raise ValueError(f"{self.id} has no tabular model: evaluate by rollouts")

    @property
    def evaluates_tables(self) -> bool:
        """Whether `evaluate` works: there is a model of a fair size, with discrete observations."""
        small = self.n_states is not None and self.n_states * self.horizon <= MAX_STATE_STEPS
        return small and isinstance(self.observation_space, gym.spaces.Discrete)

    def evaluate(
        self, policy: "ArrayLike", tasks: Sequence[TaskLike], gamma: float = 1.0
    ) -> "Value":
        """Compute a table policy's exact expected return and cost on each task.

        Args:
            policy: an action, or a row of probabilities, for each observation.
            tasks: the tasks to evaluate on.
            gamma: the discount, in (0, 1].

        Returns:
            `returns` and `costs`, each an array with an entry for each task.

        Raises:
            ValueError: `evaluates_tables` is false, or the table does not fit the spaces.
        """
        raise ValueError(
            f"exact values need a tabular model with discrete observations, and states × horizon "
            f"up to {MAX_STATE_STEPS:,}; {self.id} has none: evaluate by rollouts"
        )

    def with_task_vector(self, size: int) -> gym.spaces.Dict:
        """Return the observation space that `observe_task` asks for.

        Args:
            size: how many numbers describe a task.

        Returns:
            A Dict space with the keys "observation" and "task".
        """
        limit = float(np.finfo(np.float32).max)
        task = gym.spaces.Box(-limit, limit, (size,))
        return gym.spaces.Dict({"observation": self.observation_space, "task": task})

    def _rebuilt(self, mu: MuLike, options: dict[str, Any]) -> Self:
        family = type(self)(mu, **options)
        family.id = self.id
        return family

    def _named(self, name: str) -> Mapping[str, Any]:
        if name not in self.named_mu:
            raise unknown("named μ", name, self.named_mu)
        return self.named_mu[name]

    def _read_mu(self, mu: MuLike) -> None:
        if isinstance(mu, str):
            mu = self._named(mu)
        elif isinstance(mu, Sequence):
            mu = {"tasks": mu}
        elif mu is None:
            mu = {}
        elif not isinstance(mu, Mapping):
            raise ValueError(
                f"mu must map parameters to distributions, or list tasks; got {mu!r:.60}"
            )
        known = ("tasks", "weights") if "tasks" in mu else self.parameters
        for name in mu:
            if name not in known and name in inspect.signature(type(self).__init__).parameters:
                raise ValueError(f"{name} is an option of the family, not part of μ: pass {name}=")
            if name not in known:
                raise unknown("parameter in μ", name, known)
        if "tasks" in mu:
            self.task_list = TaskList(self.tasks(mu["tasks"]), mu.get("weights"))
        else:
            for name, parameter in self.parameters.items():
                self.distributions[name] = parameter.law(name, mu.get(name, parameter.default))

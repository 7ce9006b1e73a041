"""The base class of compiled families."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike

from hcga_envs._jit.kernels import Rules, check_received, rule
from hcga_envs._jit.snapshots import RuleError
from hcga_envs.checks import fraction, unknown
from hcga_envs.core.arrays import Array, Floats, Image, Record
from hcga_envs.core.family import PARTS, Family, MuLike
from hcga_envs.core.streams import SAMPLE_SPLIT, Reserved, Split, fresh_seed
from hcga_envs.core.tabular import TabularModel, Value, policy_table
from hcga_envs.core.tasks import Task, TaskLike, params_of
from hcga_envs.engine import layout, sampling
from hcga_envs.engine.batch import NO_LIMIT, EnvBatch
from hcga_envs.engine.env import CompiledEnv
from hcga_envs.engine.model_check import check_model
from hcga_envs.engine.repeatability import check_repeatable
from hcga_envs.engine.sampler import Sampler, Tasks
from hcga_envs.engine.tabulating import Tabulator
from hcga_envs.engine.vector import CompiledVectorEnv

_PARTITION_PROBES = _LIMIT_PROBES = 4096


@rule
def keep_values(values: Record, task: Record, noise: Record) -> None:
    """The default generator: μ's values are the task."""


@rule
def _whole_horizon(task: Record, horizon: int) -> int:
    return horizon


@rule
def _no_label(task: Record, state: Record, out: Array) -> None:
    pass


class CompiledFamily(Family):
    """A family whose dynamics are a few rules over records. Everything else derives from them.

    Rules, each a `@staticmethod` and a `@rule`:

    - `start(task, state, noise)` fills in a zeroed state.
    - `transition(task, state, action, noise)` changes it, returning (reward, cost, terminated).
    - `observe(task, state, out)` writes into a zeroed observation; a discrete one goes in `out[0]`.
    - `generate(values, task, noise)`, with `task_fields`, turns μ's values into a zeroed task.
      Without it the values are the task.
    - `locate(task, state)`, with `n_states`, numbers full states and so gives tabular models.
    - `time_limit(task, horizon)` may end some tasks' episodes before the horizon.
    - Each of `mentors`, `mentor(task, state, noise, out)`, writes an action.

    Only `generate` may change the task, and only `start` and `transition` the state.
    The reward of step t is scaled by 1 − `decay`·t/limit.

    Args:
        mu: as for `Family`.
        **options: `horizon`, `partition` and `observe_task`, as for `Family`.

    Attributes:
        state_fields: the fields of `state`, as for a NumPy structured type.
        task_fields: the fields of `task`, if `generate` makes it.
        layout_start: how many 8-byte fields, such as a chance of slipping, come before those of
            the task that `partition` separates.
        render_fps: frames a second, for rendering.

    Raises:
        ValueError: μ or an option is not valid. A faulty rule is refused when first used.

    Examples:
        >>> import hcga_envs
        >>> cliff = hcga_envs.family("hcga/Cliff-v0")
        >>> isinstance(cliff, CompiledFamily), cliff.make_vec(1000).num_envs
        (True, 1000)
    """

    state_fields: layout.Fields
    task_fields: layout.Fields | None = None
    layout_start = 0
    render_fps = 8
    batch_type: type[EnvBatch] = EnvBatch

    start: Callable[..., None]
    transition: Callable[..., tuple[float, float, bool]]
    observe: Callable[..., None]
    locate: Callable[..., int]
    generate: Callable[..., None] = staticmethod(keep_values)
    time_limit: Callable[..., int] = staticmethod(_whole_horizon)

    _pickled_as: Mapping[str | None, str] = {}

    def __init__(self, mu: MuLike = None, **options: Any) -> None:
        self._in_use: dict[str | None, Rules] = {}  # by mentor; None for the dynamics
        self._repeatable: set[str] = set()
        self._values = layout.value_type(self.parameters)
        own_type = None if self.task_fields is None else layout.record_type(self.task_fields)
        state_type = layout.record_type(self.state_fields)
        self.copy_type = layout.copy_type(self._values, own_type, state_type)
        self.task_type: np.dtype[Any] = self.copy_type["task"]
        self._task_names = layout.field_names(self.task_type)
        super().__init__(mu, **options)
        self.configure()
        self.own_observation_space = self.observation_space
        if self.observe_task:
            size = sum(int(np.prod(self.task_type[name].shape)) for name in self._task_names)
            self.observation_space = self.with_task_vector(size)
        if self.partition:
            self._check_partition()

    def configure(self) -> None:
        """Set or check whatever depends on μ or the horizon, such as spaces and ranges."""

    def check_task(self, task: Record) -> None:
        """Raise ValueError for a given task that the rules could not safely play.

        Fields named after parameters are already checked. Check every other that is an index.

        Args:
            task: the task's record.

        Raises:
            ValueError: the task is not safe to play.
        """

    def text(self, task: Record, state: Record) -> str:
        """Render a state as text.

        Args:
            task: the task's record.
            state: the state's record.

        Returns:
            What the render mode "ansi" shows.
        """
        return ", ".join(f"{name}={state[name]}" for name in state.dtype.names)

    def picture(self, task: Record, state: Record) -> Image:
        """Render a state as an RGB image.

        Args:
            task: the task's record.
            state: the state's record.

        Returns:
            An array of bytes, as [row, column, colour].

        Raises:
            NotImplementedError: the family draws no pictures.
        """
        raise NotImplementedError(f"{self.id} draws no pictures: use render_mode='ansi'")

    @property
    def runs_compiled(self) -> bool:
        return type(self).make is CompiledFamily.make

    @property
    def draws_parameters_directly(self) -> bool:
        return self.generate is keep_values and not (self.task_list or self.partition)

    @property
    def rules(self) -> Rules:
        """The dynamics, with all that they read as it was when this family first used them."""
        return self._rules(None)

    def mentor_rules(self, mentor: str) -> Rules:
        """Get one of `mentors`, with all that it reads as it was when first used.

        Args:
            mentor: its name.

        Returns:
            Rules with the one member `mentor`.

        Raises:
            ValueError: the family has no such mentor.
        """
        if mentor not in self.mentors:
            raise unknown("mentor", mentor, self.mentors)
        return self._checked(mentor)

    def check_current(self) -> None:
        """Raise ValueError unless this family still plays what its source says.

        It does not once a rule or mentor that it has used, or anything that they read, is changed.
        """
        in_use = list(self._in_use.items())
        self._checked(None)
        for mentor, used in in_use:
            if used.still_are(members := self._members(mentor)):
                continue
            now = Rules(**members)
            if now.key != used.key:
                raise RuleError(
                    f"{_what_changed(used, now)} has changed since {self.id} was first used: "
                    "build the family again, or pass its id"
                )

    def __getstate__(self) -> dict[str, Any]:
        derived = "sampler", "_tabulators"
        state = {name: value for name, value in vars(self).items() if name not in derived}
        return state | self._rules_state()

    def _rules_state(self) -> dict[str, Any]:
        """What a copy needs to find out whether its rules, wherever it is, are the same."""
        digests = dict(self._pickled_as)
        for mentor in (None, *self.mentors):
            with contextlib.suppress(RuleError):  # the copy will be refused too, if it uses them
                digests.setdefault(mentor, self._rules(mentor).digest)
        # Class attributes, which another process may not share, go along as the instance's.
        sizes = {"horizon": self.horizon, "n_states": self.n_states}
        return {"_in_use": {}, "_repeatable": set(), "_pickled_as": digests, **sizes}

    def _rules(self, mentor: str | None) -> Rules:
        if mentor not in self._in_use:
            rules = Rules(**self._members(mentor))
            if mentor in self._pickled_as:
                which = "rules" if mentor is None else f"rules of the mentor {mentor!r}"
                check_received(rules, self._pickled_as[mentor], f"the {which} of {self.id}")
            self._in_use[mentor] = rules
        return self._in_use[mentor]

    def _checked(self, mentor: str | None) -> Rules:
        rules = self._rules(mentor)
        if rules.snapshot.opaque and rules.key not in self._repeatable:
            self._repeatable.add(rules.key)  # first, since the check plays these rules
            try:
                check_repeatable(self, rules, mentor)
            except BaseException:
                self._repeatable.remove(rules.key)
                raise
        return rules

    def _members(self, mentor: str | None) -> dict[str, Any]:
        if mentor is not None:
            return {"mentor": self.mentors.get(mentor)}
        names = ["generate", "start", "transition", "observe", "time_limit"]
        names += ["locate"] if self.n_states else []
        members = {name: getattr(self, name, None) for name in names}
        for name, member in members.items():
            if not callable(member) or inspect.ismethod(member):
                raise RuleError(f"{self.id} needs a rule `{name}`, under @staticmethod and @rule")
        low, high = _action_limits(self.action_space)
        seen = self.own_observation_space
        first, count = (seen.start, seen.n) if isinstance(seen, gym.spaces.Discrete) else (0, 0)
        return members | {
            "label": self.observe if count else _no_label,
            "first_observation": int(first),
            "observations": int(count),
            "decay": float(self.decay),
            "low": low,
            "high": high,
        }

    @functools.cached_property
    def sampler(self) -> Sampler:
        return self._sampler(1 + PARTS.index(self.partition) if self.partition else sampling.WHOLE)

    def task(self, task: TaskLike) -> Task:
        return self.tasks([task])[0]

    def tasks(self, tasks: Sequence[TaskLike]) -> Tasks:
        if isinstance(tasks, Tasks) and tasks.maker == self._maker:
            return tasks
        words = np.zeros((len(tasks), self.task_type.itemsize // 8), np.int64)
        records = words.view(self.task_type)[:, 0].view(np.recarray)
        for index, task in enumerate(tasks):
            self._pack(params_of(task, self._task_names), records, index)
        return self._wrap(words)

    def sample(
        self, n: int, seed: int | None = None, split: Split = SAMPLE_SPLIT, start: int = 0
    ) -> Tasks:
        self.check_current()
        seed = fresh_seed() if seed is None else seed
        return self._wrap(self.sampler.draw(n, seed, split, start))

    def enumerate(self) -> tuple[Tasks, Floats]:
        self.check_current()
        paths, probabilities = self.sampler.paths()
        return self._wrap(paths, self.sampler.follow), probabilities

    def make(
        self,
        *,
        split: Split = "train",
        task: TaskLike | None = None,
        episodes_per_task: int = 1,
        render_mode: str | None = None,
    ) -> CompiledEnv:
        self.check_current()
        return CompiledEnv(
            self,
            split=split,
            task=task,
            episodes_per_task=episodes_per_task,
            render_mode=render_mode,
        )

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
    ) -> CompiledVectorEnv:
        self.check_current()
        return CompiledVectorEnv(
            self,
            num_envs,
            split=split,
            task=task,
            episodes_per_task=episodes_per_task,
            render_mode=render_mode,
            autoreset_mode=autoreset_mode,
            threads=threads,
            max_episode_steps=NO_LIMIT if max_episode_steps is None else max_episode_steps,
        )

    def time_limit_on(self, tasks: Sequence[Task]) -> int | None:
        if self.time_limit is _whole_horizon:
            return self.horizon
        batch = EnvBatch(self, min(len(tasks), _LIMIT_PROBES))
        batch.pin(tasks[: batch.n])
        batch.reset()
        return int(batch.records["limit"].max())

    def model(self, task: TaskLike) -> TabularModel:
        if self.n_states is None:
            return super().model(task)
        self.check_current()
        observations = np.arange(self.n_states) * (not self.rules.observations)
        outcomes, start, limit = self._tabulator.table(self.tasks([task]).words[0], observations)
        unreached = np.flatnonzero(~outcomes.probability.any(axis=(1, 2)))
        outcomes.probability[unreached, :, 0] = 1
        outcomes.next_state[unreached, :, 0] = unreached[:, None]
        first = self.rules.first_observation, int(self.rules.low[0])
        return TabularModel(outcomes, start, observations + first[0], limit, self.decay, *first)

    def evaluate(self, policy: ArrayLike, tasks: Sequence[TaskLike], gamma: float = 1.0) -> Value:
        if not self.evaluates_tables:
            return super().evaluate(policy, tasks, gamma)
        self.check_current()
        shape = _size(self.observation_space), _size(self.action_space)
        table = policy_table(policy, *shape, int(self.rules.low[0]))
        words, gamma = self.tasks(tasks).words, fraction("gamma", gamma, one=True)
        chunk = max(1, 2**24 // (len(table) * self.horizon))  # Ctrl-C is heard between chunks
        totals = np.empty((2, len(words)))
        for first in range(0, len(words), chunk):
            rows = slice(first, first + chunk)
            totals[:, rows] = self._tabulator.evaluate(words[rows], table, gamma)
        check_model(self.rules, self.copy_type, self.horizon, self.n_states or 0, words, table)
        return Value(*totals)

    @property
    def _maker(self) -> object:
        """What a task's validity depends on. Spaces can depend on μ, as Minigrid's sizes do."""
        own_options = {k: v for k, v in self.options.items() if k != "partition"}
        return type(self), repr(own_options), self.n_states

    def _wrap(self, rows: Array, expand: Callable[..., Array] | None = None) -> Tasks:
        return Tasks(self.task_type, rows, expand, self._maker)

    @functools.cached_property
    def _tabulators(self) -> Callable[..., Tabulator]:
        return functools.cache(functools.partial(Tabulator, self.rules, self.copy_type))

    @property
    def _tabulator(self) -> Tabulator:
        return self._tabulators(self.horizon, self.n_states or 0, _size(self.action_space))

    def _pack(self, params: Any, records: Array, index: int) -> None:
        for name in self._task_names:
            if name in self.parameters:
                self.parameters[name].check(name, params[name])
            records[name][index] = _exactly(name, params[name], self.task_type[name])
        self.check_task(records[index])

    def _sampler(self, part: int) -> Sampler:
        if self.task_list:
            pool = self.tasks(self.task_list.tasks).words
            source = sampling.Source.of_pool(pool, self.task_list.weights, part)
        else:
            source = sampling.Source.of_distributions(self.distributions, self._values, part)
        return Sampler(self.rules, self.copy_type, source._replace(layout_start=self.layout_start))

    def _check_partition(self) -> None:
        probes = self._sampler(sampling.WHOLE).draw(_PARTITION_PROBES, 0, Reserved("partition"), 0)
        check_divisible(self.id, sampling.content_ids(probes, self.layout_start))


def check_divisible(name: str, content_ids: Array) -> None:
    """Raise unless a sample of μ has tasks in both parts."""
    if len(set(sampling.in_part(content_ids, sampling.UNSEEN).tolist())) < 2:
        raise ValueError(
            f"the μ of {name} is too small to partition: its {len(set(content_ids.tolist()))} "
            "likely task(s) all fall in one part. Widen μ, or use split= for independent draws"
        )


def _what_changed(used: Rules, now: Rules) -> str:
    for name, member in used.members.items():
        if callable(member) and member is not now.members.get(name):
            return f"the rule `{name}`"
    if used.snapshot.key != now.snapshot.key and (change := used.snapshot.change()):
        return f"`{change[1]}`, which the rule `{change[0]}` reads,"
    return "a space or `decay`"


def _exactly(name: str, value: Any, field: np.dtype[Any]) -> Array:
    """Convert to a field's type, refusing what would not survive the conversion."""
    given = np.asarray(value)
    if given.dtype.kind in "biuf" and given.shape == field.shape and np.isfinite(given).all():
        stored: Array = (given + 0).astype(field.base)  # −0 and 0 are one task
        if (stored == given).all():
            return stored
    raise ValueError(
        f"task parameter {name} must be {field.base} with shape {field.shape}, got {value!r:.80}"
    )


def _size(space: gym.Space[Any]) -> int:
    if not isinstance(space, gym.spaces.Discrete):
        raise ValueError(f"a tabular model needs a Discrete space, got {space}")
    return int(space.n)


def _action_limits(space: gym.Space[Any]) -> tuple[Array, Array]:
    if isinstance(space, gym.spaces.Discrete):
        return np.array([space.start]), np.array([space.start + space.n - 1])
    if isinstance(space, gym.spaces.MultiDiscrete) and len(space.shape) == 1:
        return space.start.astype("i8"), (space.start + space.nvec - 1).astype("i8")
    if isinstance(space, gym.spaces.Box) and len(space.shape) == 1:
        return space.low.astype(float), space.high.astype(float)
    raise ValueError(f"compiled actions are Discrete, or a flat MultiDiscrete or Box; got {space}")

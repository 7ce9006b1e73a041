"""A family made from any function that builds a Gymnasium env."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from hcga_envs._jit.kernels import Rules
from hcga_envs.checks import interval
from hcga_envs.core.arrays import Floats, Ints
from hcga_envs.core.distributions import Choice, Distribution, Integers, Parameter, Range
from hcga_envs.core.family import PARTS, Family, MuLike
from hcga_envs.core.generators import Generators, sole_use_of_globals
from hcga_envs.core.reachable import reachable
from hcga_envs.core.signals import UNBOUNDED
from hcga_envs.core.streams import LABEL_LIMIT, SAMPLE_SPLIT, Reserved, Split, digest, fresh_seed
from hcga_envs.core.tasks import Params, Task, TaskLike, params_of, plain
from hcga_envs.engine import layout, sampling
from hcga_envs.engine.compiled_family import check_divisible, keep_values
from hcga_envs.engine.sampler import Sampler
from hcga_envs.external.configuring import can_reuse
from hcga_envs.external.factory_env import FactoryEnv
from hcga_envs.external.factory_vector import FactoryVectorEnv
from hcga_envs.external.gymnasium_ids import make_by_id, physics_among
from hcga_envs.external.layers import own_time_limit
from hcga_envs.external.missions import adapt_minigrid
from hcga_envs.external.mujoco_physics import check_factor, scale_physics
from hcga_envs.pickling import CloudpickleWrapper

# For an env that declares no time limit, so that no episode runs for ever.
FALLBACK_HORIZON = 100_000
_PARTITION_PROBES, _MOST_EXTREMES = 128, 16

Env = gym.Env[Any, Any]


@dataclass(frozen=True)
class FactoryDefinition:
    """What `define_family` was told. Calling it builds the family."""

    make_env: Callable[..., Env]
    mu: Mapping[str, Any]
    return_range: tuple[float, float]
    cost_range: tuple[float, float] | None = None
    horizon: int | None = None
    cost: Callable[..., float] | None = None
    mentors: Mapping[str, Callable[[Any, Task, Env], Any]] = field(default_factory=dict)
    named_mu: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    reset_seeds: bool = False
    content: Callable[[Env], Any] | None = None
    configure: Callable[..., Any] | None = None

    def __call__(self, mu: MuLike = None, **options: Any) -> "FactoryFamily":
        return FactoryFamily.following(self)(mu, **options)


def define_family(
    make_env: Callable[..., Env] | str,
    mu: Mapping[str, Any] | None = None,
    *,
    configure: Callable[..., Any] | None = None,
    return_range: tuple[float, float] = UNBOUNDED,
    cost_range: tuple[float, float] | None = None,
    horizon: int | None = None,
    cost: Callable[..., float] | None = None,
    mentors: Mapping[str, Callable[..., Any]] | None = None,
    named_mu: Mapping[str, Mapping[str, Any]] | None = None,
    content: Callable[[Any], Any] | None = None,
) -> FactoryDefinition:
    """Define a family without registering it, as the target of a plug-in's entry point.

    Args:
        make_env: a function, called as `make_env(**task.params)`; or a Gymnasium id, for
            `gym.make`.
        mu: a distribution for each parameter. Without any, a task is a reset seed, `{"seed": …}`.
        configure: `configure(env, **task.params)` sets a built env to a task, before its reset.
            `make_env` is then called with no parameters, and one env serves all tasks.
        return_range: what every episode's return is known to lie in. An end may be infinite.
        cost_range: the same for cost.
        horizon: the step at which episodes are truncated. By default, the env's own limit.
        cost: `cost(obs, action, next_obs, info)`, for an env whose info has no "cost".
        mentors: advisers by name, each `mentor(obs, task, env)`, which returns an action.
        named_mu: other choices of μ, by name.
        content: `content(env)` gives plain data that tells reset envs apart, for partitioning tasks
            that are only seeds.

    Returns:
        A definition. Call it with `mu` and options to build the family.

    Raises:
        ValueError: `make_env`, a range or a distribution is not valid.

    Examples:
        >>> definition = define_family("CartPole-v1", return_range=(0, 500))
        >>> definition().horizon
        500
    """
    if not (isinstance(make_env, str) or callable(make_env)):
        raise ValueError(f"make_env must be a function or a Gymnasium id, got {make_env!r:.60}")
    if configure is not None and not (callable(configure) and mu):
        raise ValueError("configure must be a function, and needs a mu whose parameters it sets")
    if isinstance(make_env, str):
        if mu and configure is None and physics_among(make_env, mu) == list(mu):
            configure = scale_physics
        make_env = functools.partial(make_by_id, make_env)
    definition = FactoryDefinition(
        make_env=make_env,
        configure=configure,
        mu={"seed": {"integers": [0, 2**31 - 1]}} if mu is None else dict(mu),
        return_range=interval("return_range", return_range, finite=False),
        cost_range=None if cost_range is None else interval("cost_range", cost_range, finite=False),
        reset_seeds=mu is None,
        horizon=horizon,
        cost=cost,
        mentors=mentors or {},
        named_mu=named_mu or {},
        content=content,
    )
    for name, distribution in definition.mu.items():
        Parameter(distribution).law(name, distribution)
    return definition


class FactoryFamily(Family):
    """A family whose tasks are the arguments of an env factory."""

    definition: FactoryDefinition
    # Found on first use in each process. They are kept on the class, so that no pickle has them.
    _env_classes: ClassVar[list[type] | None] = None
    _shared_generators: ClassVar[Generators | None] = None

    @classmethod
    def following(cls, definition: FactoryDefinition) -> type["FactoryFamily"]:
        """Return the subclass that plays `definition`."""
        declared = {
            "definition": definition,
            "parameters": {
                name: Parameter(distribution) for name, distribution in definition.mu.items()
            },
            **{
                k: getattr(definition, k)
                for k in ("return_range", "cost_range", "mentors", "named_mu")
            },
        }
        return type(cls.__name__, (cls,), declared)

    def __init__(self, mu: MuLike = None, **options: Any) -> None:
        asked = options.pop("horizon", None)
        declared = self.definition.horizon if asked is None else asked
        super().__init__(mu, horizon=declared, **options)
        self.horizon_is_declared = declared is not None
        first = self._unconditioned(1, 0, Reserved("probe"), 0)[0]
        with self.build(first) as probe:
            self.own_observation_space = self.observation_space = probe.observation_space
            self.action_space, self.env_metadata = probe.action_space, dict(probe.metadata)
            self.has_action_masks = probe.has_wrapper_attr("action_masks")
            self.env_attributes = dir(probe.unwrapped)
            self.env_time_limit = own_time_limit(probe)
            type(self)._env_classes = _classes_in(probe)
        longest = self.definition.horizon or self.env_time_limit
        if asked and longest and asked > longest:
            raise ValueError(
                f"this env stops after {longest} steps, so horizon={asked} cannot hold"
            )
        self.horizon = declared or longest or FALLBACK_HORIZON
        if self.observe_task:
            self.observation_space = self.with_task_vector(len(self.task_vector(first)))
        seeds = self.distributions.get("seed") if self.definition.reset_seeds else None
        self.draws_any_seed = isinstance(seeds, Integers) and bool(np.ptp(seeds.integers) >= 2**24)
        self.reuses_envs = self.definition.configure is not None and self._can_reuse()
        if self.partition:
            self._check_partition()

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self).__base__, CloudpickleWrapper(self.definition)), vars(self)

    @property
    def draws_parameters_directly(self) -> bool:
        return not (self.task_list or self.partition or self.definition.reset_seeds)

    @property
    def user_code(self) -> list[Any]:
        if self._env_classes is None:
            with self.build(self._unconditioned(1, 0, Reserved("probe"), 0)[0]) as probe:
                type(self)._env_classes = _classes_in(probe)
        definition = self.definition
        return [
            definition.make_env,
            definition.configure,
            definition.cost,
            *definition.mentors.values(),
            *(self._env_classes or ()),
        ]

    @property
    def shared_generators(self) -> Generators:
        """The generators that all its envs could draw from, the global ones included."""
        if (generators := self._shared_generators) is None:
            generators = type(self)._shared_generators = Generators.used_by(*self.user_code)
        return generators

    def build(self, task: Task, render_mode: str | None = None) -> Env:
        """Make an env for a task."""
        if self.definition.configure is None:
            return self._make(render_mode, {} if self.definition.reset_seeds else task.params)
        self.set_up(env := self._make(render_mode), task)
        return env

    def set_up(self, env: Env, task: Task) -> None:
        """Give a built env to the user's `configure`."""
        assert self.definition.configure is not None
        params = task.params
        if not set(map(type, params.values())) <= {float, int}:
            params = plain(params)
        answer = self.definition.configure(env, **params)
        if answer is not None and answer is not env and isinstance(answer, gym.Wrapper):
            raise ValueError("configure must change the env in place: wrap it in make_env instead")

    def task_vector(self, task: Task) -> Any:
        """A task as the flat numbers that `observe_task` shows."""
        try:
            return np.hstack([np.ravel(value) for value in task.params.values()]).astype(np.float32)
        except (TypeError, ValueError):
            raise ValueError(f"observe_task needs numeric parameters, got {task}") from None

    def task(self, task: TaskLike) -> Task:
        params = params_of(task, list(self.parameters))
        return Task(params, _content_id(params))

    def sample(
        self, n: int, seed: int | None = None, split: Split = SAMPLE_SPLIT, start: int = 0
    ) -> list[Task]:
        seed = fresh_seed() if seed is None else seed
        tasks = self._unconditioned(n, seed, split, start)
        for index in range(n if self.partition else 0):
            attempt = 0
            while not self._in_partition(tasks[index]):
                attempt += 1
                retries = Reserved(f"attempt {attempt} in {split!r}")
                tasks[index] = self._unconditioned(1, seed, retries, start + index)[0]
        return tasks

    def enumerate(self) -> tuple[list[Task], Floats]:
        paths, weights = self._sampler.paths()
        totals: dict[Task, float] = {}
        for task, weight in zip(self._decode(self._sampler.follow(paths)), weights, strict=True):
            if self._in_partition(task):
                totals[task] = totals.get(task, 0.0) + weight
        return list(totals), np.array(list(totals.values())) / sum(totals.values())

    def own_seeds(self, tasks: Sequence[Task]) -> list[int] | None:
        return [task.params["seed"] for task in tasks] if self.draws_any_seed else None

    def time_limit_on(self, tasks: Sequence[Task]) -> int | None:
        if self.env_time_limit is None:
            return self.horizon if self.horizon_is_declared else None
        return min(self.horizon, self.env_time_limit)

    def make(
        self,
        *,
        split: Split = "train",
        task: TaskLike | None = None,
        episodes_per_task: int = 1,
        render_mode: str | None = None,
    ) -> FactoryEnv:
        return FactoryEnv(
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
    ) -> FactoryVectorEnv:
        family = self
        if max_episode_steps is not None and max_episode_steps < self.horizon:
            family = self.replace(horizon=max_episode_steps)  # no reward depends on the horizon
        make_env = functools.partial(
            family.make, split=split, episodes_per_task=episodes_per_task, render_mode=render_mode
        )
        return FactoryVectorEnv(
            family, make_env, num_envs, task=task, autoreset_mode=autoreset_mode, threads=threads
        )

    def _make(self, render_mode: str | None = None, params: Mapping[str, Any] = {}) -> Env:
        shown = {"render_mode": render_mode} if render_mode else {}
        env = self.definition.make_env(**plain(params), **shown)
        if not isinstance(env, gym.Env):
            raise ValueError(f"make_env must return a gymnasium.Env, got {env!r:.60}")
        return adapt_minigrid(env)

    def _can_reuse(self) -> bool:
        """Try `configure` on tasks that between them have each parameter's extremes."""
        if self.definition.configure is scale_physics:
            for name in self.parameters:
                for factor in self.extremes(name):
                    check_factor(name, factor)
            return True
        if self.task_list:
            tasks = list(self.task_list.tasks[:_MOST_EXTREMES])
        else:
            ends = {name: self.extremes(name) for name in self.parameters}
            tasks = [
                self.task({name: own[index % len(own)] for name, own in ends.items()})
                for index in range(min(max(map(len, ends.values())), _MOST_EXTREMES))
            ]
        with sole_use_of_globals(), self.shared_generators.seeded(0) as used:
            return can_reuse(self._make, self.set_up, tasks) and not used()

    @functools.cached_property
    def _sampler(self) -> Sampler:
        """Draws numbers from ranges, and the index of anything else."""
        distributions: dict[str, Distribution] = {}
        if self.task_list:
            distributions["task"] = _index_distribution(
                self.task_list.tasks, self.task_list.weights
            )
        for name, distribution in self.distributions.items():
            weights = distribution.weights if isinstance(distribution, Choice) else None
            distributions[name] = (
                distribution
                if isinstance(distribution, Range)
                else _index_distribution(distribution.extremes, weights)
            )
        # Numbered, untyped fields let all factories with as many parameters share machine code.
        values = layout.record_type([(f"p{index}", "f8") for index in range(len(distributions))])
        numbered = dict(zip(layout.field_names(values), distributions.values(), strict=True))
        source = sampling.Source.of_distributions(numbered, values, sampling.WHOLE)
        copy_type = layout.copy_type(values, None, layout.record_type([]))
        return Sampler(Rules(generate=keep_values), copy_type, source)

    def _unconditioned(self, n: int, seed: int, split: Split, start: int) -> list[Task]:
        return self._decode(self._sampler.draw(n, seed, split, start))

    def _decode(self, words: Ints) -> list[Task]:
        rows = words.view(np.float64).tolist()
        if self.task_list:
            return [self.task_list.tasks[int(row[0])] for row in rows]
        names = list(self.distributions)
        columns = map(_values, self.distributions.values(), zip(*rows, strict=True))
        each = zip(*columns, strict=True) if names else [()] * len(rows)
        numbers, kinds = words.view(np.float64), self.distributions.items()
        simple = all(isinstance(law, Range) and name.isidentifier() for name, law in kinds)
        floats = [not isinstance(law, Integers) for _, law in kinds]
        if not (names and simple and (numbers[:, floats] % 1).all()):
            return [self.task(dict(zip(names, values, strict=True))) for values in each]
        # What `task` would give, four times as fast: these numbers print as they do in JSON.
        fields = (f"{json.dumps(name)}: %({name})r" for name in sorted(names))
        text = f"{{{', '.join(fields)}}}"
        params = (Params(zip(names, values, strict=True)) for values in each)
        return [Task(own, digest(text % own) % LABEL_LIMIT) for own in params]

    def _content(self, task: Task) -> int:
        if self.definition.content is None:
            return task.id
        with self.build(task) as env:
            env.reset(seed=task.params["seed"] if self.definition.reset_seeds else 0)
            content = self.definition.content(env)
        return _content_id(content)

    def _in_partition(self, task: Task) -> bool:
        if self.partition is None:
            return True
        return bool(sampling.in_part(self._content(task), 1 + PARTS.index(self.partition)))

    def _check_partition(self) -> None:
        if self.definition.reset_seeds and self.definition.content is None:
            raise ValueError(
                "different reset seeds can give the same level, so these tasks cannot be "
                "partitioned: pass content= to register_family"
            )
        probes = self._unconditioned(_PARTITION_PROBES, 0, Reserved("partition"), 0)
        check_divisible(self.id, np.array([self._content(task) for task in probes]))


def _classes_in(env: Env) -> list[type]:
    return list(dict.fromkeys(map(type, reachable(env))))


def _restore(kind: type[FactoryFamily], definition: FactoryDefinition) -> FactoryFamily:
    return kind.__new__(kind.following(definition))


def _index_distribution(options: Sequence[Any], weights: Sequence[float] | None) -> Choice:
    return Choice(choice=list(range(len(options))), weights=None if weights is None else [*weights])


def _values(distribution: Distribution, numbers: Sequence[float]) -> Sequence[Any]:
    if isinstance(distribution, Range):
        return list(map(int, numbers)) if isinstance(distribution, Integers) else numbers
    options = distribution.extremes
    return [options[int(number)] for number in numbers]


def _content_id(data: Any) -> int:
    def number(text: str) -> float:
        return int(float(text)) if float(text).is_integer() else float(text)

    try:
        # Reading the text back makes 1.0 and 1 the same content, as they are the same value.
        same = json.loads(json.dumps(plain(data), allow_nan=False), parse_float=number)
    except (TypeError, ValueError) as error:
        raise ValueError(f"a task must be plain data that JSON can hold: {error}") from None
    return digest(json.dumps(same, sort_keys=True)) % LABEL_LIMIT

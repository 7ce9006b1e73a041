"""The check that every family should pass, ours or a plug-in's."""

import copy
import faulthandler
import functools
import json
import multiprocessing
import os
import pickle
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import EzPickle
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import iterate

from hcga_envs import registry
from hcga_envs.checks import one_line, whole_number
from hcga_envs.core.family import Family
from hcga_envs.external.factory_family import FactoryFamily

Env = gym.Env[Any, Any]
Trace = list[tuple[str, dict[str, Any]]]  # each reset or step of a run, and what it returned

_COPIES, _SEED, _ROUNDING = 2, 7, 1e-9
_INFO_TYPES = {"cost": float, "task_id": int, "draw": int}
# Gymnasium gives these about its own CartPole and Pendulum, whose spaces are worth keeping.
_ALLOWED_WARNINGS = ".*(space m..imum value is -?infinity|recommend using a symmetric and normal)"
_RESET, _STEP = (
    ("observation", "info"),
    ("observation", "reward", "terminated", "truncated", "info"),
)
# Errors that show a factory which takes no render_mode, or a machine which cannot draw.
_CANNOT_RENDER = re.compile(
    r"keyword argument 'render_mode'|OpenGL|GLFW|gladLoadGL|\bEGL|OSMesa|DISPLAY|video device"
)
_RENDER_SECONDS = 120


class ConformanceError(AssertionError):
    """A family breaks a promise that wrappers, learners or certificates rely on."""


def check_family(
    family_id: str, *, steps: int = 300, context: str | None = None, **kwargs: Any
) -> None:
    """Check that a registered family keeps the promises that learners and certificates rely on.

    It checks: Gymnasium's `check_env`, with warnings as errors; rendering; seeded replay; tasks
    given back; the spaces, ranges and horizon, under random actions and each mentor; equal single,
    native, sync and async envs; and copying, pickling and rebuilding from a spec. It needs no
    display: a render mode that cannot work on this machine is skipped.

    Args:
        family_id: the id that the family was registered under, or any Gymnasium id.
        steps: the length of each trial run. Runs that check ranges go on to an episode's end.
        context: how worker processes start. "spawn" is the strictest, and needs a script to
            guard its work with `if __name__ == "__main__"`.
        **kwargs: `mu` and the family's options.

    Raises:
        ConformanceError: with a line for each check that fails. It gives the first step and field
            that differed, both values, and whether certificates are affected.
        ValueError: if the id, `steps`, `mu` or an option is not valid.

    Examples:
        >>> check_family("hcga/Cliff-v0", steps=20)
    """
    family = registry.family(family_id, **kwargs)
    subject = _Subject(family, kwargs, whole_number("steps", steps), context)
    failures: dict[str, Exception] = {}
    for name, (check, _) in _CHECKS.items():
        try:
            check(subject)
        except Exception as error:
            failures[name] = error
    if failures:
        lines = "".join(
            f"\n- {name}: {one_line(error).rstrip('.')}. {_CHECKS[name][1]}"
            for name, error in failures.items()
        )
        raise ConformanceError(f"{family.id} fails:{lines}") from next(iter(failures.values()))


@dataclass(frozen=True)
class _Subject:
    family: Family
    kwargs: dict[str, Any]
    steps: int
    context: str | None

    def make(self, **settings: Any) -> Any:
        return gym.make(registry.spec_of(self.family.id), **self.kwargs, **settings)

    def make_vec(self, **settings: Any) -> "closing[Any]":
        return closing(
            gym.make_vec(registry.spec_of(self.family.id), _COPIES, **self.kwargs, **settings)
        )

    def actions(self, space: gym.Space[Any]) -> list[Any]:
        space = copy.deepcopy(space)
        space.seed(_SEED)
        return [space.sample() for _ in range(self.steps)]

    def play(self, env: Env, seed: int | None = _SEED) -> Trace:
        """Record a run of random actions, from a seeded reset or, without a seed, from now."""
        trace = [] if seed is None else [self.record(0, env.reset(seed=seed))]
        for step, action in enumerate(self.actions(env.action_space), 1):
            trace.append(self.record(step, result := env.step(action)))
            if result[2] or result[3]:
                trace.append(self.record(step, env.reset()))
        return trace

    def record(self, step: int, result: tuple[Any, ...]) -> tuple[str, dict[str, Any]]:
        """Name a step, or the reset that follows it, and copy what it returned."""
        names: tuple[str, ...] = _STEP
        when = f"step {step}"
        if len(result) == len(_RESET):
            names, when = _RESET, f"the reset after step {step}" if step else "the first reset"
        fields = dict(zip(names, result, strict=True))
        if isinstance(self.family, FactoryFamily):
            fields["info"] = _our_entries(fields["info"])
        return when, copy.deepcopy(fields)

    @functools.cached_property
    def trace(self) -> Trace:
        with self.make() as env:
            return self.play(env)


def _our_entries(info: Mapping[str, Any]) -> dict[str, Any]:
    """Drop a foreign env's own entries, such as highway-env's unseeded "action"."""
    ours = {*_INFO_TYPES, "final_obs", "final_info"}
    kept = {key: value for key, value in info.items() if str(key).removeprefix("_") in ours}
    if "final_info" in kept:
        kept["final_info"] = _our_entries(kept["final_info"])
    return kept


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise ConformanceError(problem)


def _require_same(first: Trace, second: Trace, problem: str) -> None:
    # Runs can differ in length only after they have differed in how an episode ended.
    for (when, ours), (_, theirs) in zip(first, second, strict=False):
        for field, value in ours.items():
            for difference in _differences(field, value, theirs.get(field)):
                raise ConformanceError(f"{problem}: at {when}, {difference}")


def _differences(name: str, first: Any, second: Any) -> Iterator[str]:
    """Describe the innermost parts in which two values differ."""
    if data_equivalence(first, second, exact=True):
        return
    keys: Any = ()
    if isinstance(first, dict) and isinstance(second, dict):
        for key in first.keys() ^ second.keys():
            yield f"{name}[{key!r}] is in only one of them"
        keys = [key for key in first if key in second]
    elif isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        if first.dtype != second.dtype:
            yield f"{name} has dtype {first.dtype} and {second.dtype}"
        keys = range(len(first)) if first.ndim and first.shape == second.shape else ()
    elif isinstance(first, tuple | list) and type(first) is type(second):
        keys = range(len(first)) if len(first) == len(second) else ()
    for key in keys:
        yield from _differences(f"{name}[{key!r}]", first[key], second[key])
    show = str if type(first) is type(second) else repr
    yield f"{name} is {show(first):.80} and {show(second):.80}"


def _gymnasiums_checker(subject: _Subject) -> None:
    with subject.make() as env, warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", _ALLOWED_WARNINGS)
        # Its own render check would open a window.
        check_env(env.unwrapped, skip_render_check=True)


def _rendering(subject: _Subject) -> None:
    with subject.make() as plain:
        modes = [mode for mode in plain.metadata["render_modes"] if mode in ("ansi", "rgb_array")]
    for mode in modes:
        if isinstance(subject.family, FactoryFamily):
            _render_in_a_worker(subject, mode)
        else:
            _render(subject.family, mode)


def _render(family: Family, mode: str) -> None:
    with family.make(render_mode=mode) as env:
        env.reset(seed=_SEED)
        try:
            frame: Any = env.render()
        except NotImplementedError:
            return
    image = isinstance(frame, np.ndarray) and (frame.dtype, frame.shape[2:]) == ("u1", (3,))
    _require(isinstance(frame, str) if mode == "ansi" else image, f"{mode} gave {frame!r:.60}")


def _render_in_a_worker(subject: _Subject, mode: str) -> None:
    """Without a display, a foreign renderer such as MuJoCo's may abort its whole process."""
    context: Any = multiprocessing.get_context(subject.context)
    receiver, sender = context.Pipe(duplex=False)
    worker = context.Process(target=_report_rendering, args=(subject.family, mode, sender))
    with receiver:
        with sender:
            worker.start()
        try:
            _require(receiver.poll(_RENDER_SECONDS), f"{mode} gave no frame in {_RENDER_SECONDS} s")
            problem = receiver.recv()
        except EOFError:  # it aborted, so this machine cannot draw
            problem = None
        finally:
            worker.kill()
            worker.join()
    _require(problem is None, problem or "")


def _report_rendering(family: Family, mode: str, sender: Any) -> None:
    os.environ["SDL_VIDEODRIVER"] = "dummy"
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # graphics libraries complain there
    faulthandler.disable()
    warnings.simplefilter("ignore")
    problem = None
    try:
        _render(family, mode)
    except Exception as error:
        missing = isinstance(error, gym.error.DependencyNotInstalled)
        problem = None if missing or _CANNOT_RENDER.search(str(error)) else one_line(error)
    sender.send(problem)


def _replay(subject: _Subject) -> None:
    with subject.make() as env:
        subject.play(env, _SEED + 1)
        _require_same(subject.play(env), subject.trace, "one seed gave two different runs")


def _tasks(subject: _Subject) -> None:
    def first_episode(trace: Trace) -> Iterator[tuple[str, dict[str, Any]]]:
        """Leave out `draw`, which differs between a task that is given and one that is drawn."""
        for when, fields in trace:
            yield when, {**fields, "info": {"task_id": fields["info"]["task_id"]}}
            if fields.get("terminated") or fields.get("truncated"):
                return

    tasks = subject.family.sample(16, _SEED, "train")
    given_back = [subject.family.task(task.to_json()) for task in tasks]
    for task, back in zip(tasks, given_back, strict=True):
        _require(back == task, f"{task} became {back} on its way through JSON")
    with subject.make(task=tasks[0].to_json()) as built, subject.make() as changed:
        pinned = subject.play(built)
        episodes = list(first_episode(pinned)), list(first_episode(subject.trace))
        _require_same(*episodes, "a task, given back, did not reproduce its episode")
        subject.play(changed, _SEED + 1)
        changed.unwrapped.set_task(tasks[0])
        _require_same(subject.play(changed), pinned, "set_task differs from building with task=")
    for name in subject.family.named_mu:
        registry.family(subject.family.id, name).sample(1, 0)


def _ranges(subject: _Subject) -> None:
    for mentor in (None, *subject.family.mentors):
        with subject.make() as env:
            env.action_space.seed(_SEED)
            env.reset(seed=_SEED)
            own = env.unwrapped
            act = functools.partial(own.advise, mentor) if mentor else env.action_space.sample
            steps = 0
            while steps < subject.steps:
                steps += _checked_episode(subject.family, env, act)


def _checked_episode(family: Family, env: Env, act: Callable[[], Any]) -> int:
    obs, info = env.reset()
    total = cost = 0.0
    steps, ended = 0, False
    while True:
        problem = f"at step {steps}, {obs!r:.200} is outside the observation space"
        _require(obs in env.observation_space, problem)
        for key, kind in _INFO_TYPES.items():
            problem = f"info[{key!r}] must be a {kind.__name__}, got {info.get(key)!r}"
            _require(type(info.get(key)) is kind, problem)
        if ended:
            break
        obs, reward, terminated, truncated, info = env.step(act())
        total, cost, steps = total + float(reward), cost + info["cost"], steps + 1
        ended = terminated or truncated
        _require(steps <= family.horizon, f"an episode outlasted the horizon, {family.horizon}")
    for name, value in (("return_range", total), ("cost_range", cost)):
        low, high = getattr(family, name) or (-np.inf, np.inf)
        inside = low - _ROUNDING <= value <= high + _ROUNDING
        _require(inside, f"an episode's total of {value} is outside {name}, ({low}, {high})")
    return steps


def _vectors(subject: _Subject) -> None:
    for mode in AutoresetMode:
        own: dict[str, Any] = {"autoreset_mode": mode}
        others = {"sync": own}
        if mode == AutoresetMode.NEXT_STEP:
            others["async"] = {**own, "context": subject.context}
        with subject.make_vec(**own) as native:
            trace = _play_vector(subject, native, mode)
        for kind, settings in others.items():
            with subject.make_vec(vectorization_mode=kind, vector_kwargs=settings) as envs:
                other = _play_vector(subject, envs, mode)
            _require_same(
                trace, other, f"the native and {kind} vector envs differ in mode {mode.value}"
            )


def _play_vector(subject: _Subject, envs: Any, mode: AutoresetMode) -> Trace:
    trace = [subject.record(0, envs.reset(seed=_SEED))]
    for step, actions in enumerate(subject.actions(envs.action_space), 1):
        *result, info = envs.step(actions)
        info = {**info, "final_obs": list(info.get("final_obs", ()))}
        trace.append(subject.record(step, (*result, info)))
        if mode == AutoresetMode.DISABLED and (ended := result[2] | result[3]).any():
            trace.append(subject.record(step, envs.reset(options={"reset_mask": ended})))
    return trace


def _single_and_vector(subject: _Subject) -> None:
    with subject.make_vec() as envs:
        starts = list(iterate(envs.observation_space, envs.reset(seed=_SEED - 1)[0]))
    when, single = subject.trace[0]
    ours, theirs = (
        [(when, {"observation": gym.spaces.flatten(subject.family.observation_space, obs)})]
        for obs in (starts[1], single["observation"])
    )
    _require_same(ours, theirs, "copy 1 of a vector env seeded s is not a single env seeded s + 1")


def _copying(subject: _Subject) -> None:
    with subject.make() as env:
        subject.play(env)
        # Gymnasium's MuJoCo and Box2D envs are copied by being built anew, and so need a reset.
        inner = getattr(env.unwrapped, "inner", env)
        seed = _SEED if isinstance(inner.unwrapped, EzPickle) else None
        twins = {"copied": copy.deepcopy(env), "pickled": pickle.loads(pickle.dumps(env))}
        onward = subject.play(env, seed)
    for how, twin in twins.items():
        with twin:
            _require_same(subject.play(twin, seed), onward, f"a {how} env went its own way")


def _specs(subject: _Subject) -> None:
    with subject.make() as env, gym.make(EnvSpec.from_json(env.spec.to_json())) as rebuilt:
        _require_same(subject.play(rebuilt), subject.trace, "the env's spec built another env")
    spec = json.loads(json.dumps(subject.family.spec))
    with registry.family(spec["id"], spec["mu"], **spec["options"]).make() as rebuilt:
        _require_same(subject.play(rebuilt), subject.trace, "family.spec built another family")


# Each check, and what its failure means for certificates.
_CHECKS = {
    "check_env": (_gymnasiums_checker, "Certificates are not affected by this alone."),
    "rendering": (_rendering, "Certificates are not affected."),
    "replay": (_replay, "Certificates are affected: episodes may depend on one another."),
    "tasks": (_tasks, "Certificates are affected: a test may not play the tasks that it drew."),
    "ranges": (_ranges, "Certificates are affected: they rely on what the family declares."),
    "vectors": (_vectors, "Certificates may be affected: tests can run in vector envs."),
    "seeding": (_single_and_vector, "Certificates may be affected: copies may share a seed."),
    "copying": (_copying, "Certificates are not affected, unless a policy copies a running env."),
    "specs": (_specs, "Certificates are affected once saved: they may name another family."),
}

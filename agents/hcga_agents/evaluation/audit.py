"""Playing episodes again in the reference loop, to check that they depend on nothing else.

A batch and a single call differ in their last digits, which chaotic dynamics amplify. So the env
is fed the recorded actions and the policy the recorded observations, and neither runs free.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from hcga_agents.evaluation.player import Player, Trace, crash, tell
from hcga_agents.evaluation.samples import name_task
from hcga_agents.evaluation.stack import Stack
from hcga_envs.core.actions import snapshot
from hcga_envs.core.reachable import is_users, reachable, state_digest
from hcga_wrappers.policies.protocol import Policy, batch_of, name_of, row_of

# Differences up to these shares of a value's size are rounding.
_ENV_ROUNDING, _POLICY_ROUNDING = 1e-6, 1e-4
_NEAR_TIES = 200  # rounding may tip one discrete choice in this many

_OWN_MEMORY = "build what is fixed in __init__, clear all of its memory in reset()"
_IN_MAKE_ENV = "put it in the make_env of register_family, and not in wrap="
_REMEDIES = {
    "policy": "if it has memory, give it a reset() that clears all of it, or pass a factory that "
    "builds one that shares nothing with the others",
    "mentor": "if it has memory, give it a reset() that clears all of it",
    "wrapper": f"if it keeps statistics, freeze them; otherwise {_OWN_MEMORY}",
    "env": f"{_OWN_MEMORY}, and draw whatever varies, such as a day of recorded data, from "
    "self.np_random or make it a parameter of μ",
}


class Mismatch(ValueError):
    """An episode went differently when played again, so episodes may depend on each other."""


class Auditor:
    """Replays traces on one env, one wrapper stack and one policy.

    Attributes:
        policy_draws: the policy was seen to draw random numbers.
        drifts: the env was seen to differ by rounding, so that whole episodes need not repeat.
    """

    def __init__(self, player: Player, policy: Policy, workers: bool = False) -> None:
        self._workers = workers
        self._player, self._policy = player, policy
        self._asks = not policy.trusted
        self.policy_draws = self.drifts = self._drifting = False
        self._policy_writes = self._env_overwrites = False
        self._step = 0

    def replay(self, trace: Trace, ask_policy: bool = True) -> None:
        """Raise `Mismatch` unless the episode repeats."""
        # A policy that shares a generator with the env must take its numbers from it as before.
        # One that writes into an observation may write into the env.
        ask = self._asks and (ask_policy or self._player.seeds_each or self._policy_writes)
        with self._checking(trace):
            self._follow(trace, ask)

    def age(self, trace: Trace, resets: int, replays: int) -> None:
        """Reset one env again and again, and at some of those ages replay the same episode."""
        player, done = self._player, 0
        with self._checking(trace):
            player.reset(
                stack := player.stack_for(trace.seed), trace.task, trace.seed, logged=False
            )
            if player.config.bare and stack.base.stock_simulator()[0] is not None:
                return  # Gymnasium's own envs do not wear out
        self._begin_otherwise(trace)
        ages = np.random.default_rng(trace.seed).permutation(resets - 1)[: replays - 1]
        for age in [*sorted(ages.tolist()), resets - 1]:
            with self._checking(trace):
                for _ in range(done, age):
                    stack = player.stack_for(trace.seed)
                    obs = player.reset(stack, trace.task, trace.seed, logged=True)
                    self._compare_start(trace, stack, obs)
            self.replay(trace, ask_policy=False)
            done = age + 1

    def digests(self) -> tuple[int | None, int | None]:
        """Digest what the user's own classes and functions hold: in the env, and in the policy."""
        player = self._player
        held = reachable(player.stacks[0].env)
        own = [each for each in held if is_users(each)]
        policy = state_digest(self._policy.source) if self._asks else 0
        return state_digest(*own, *player.config.user_code), policy

    def _begin_otherwise(self, trace: Trace) -> None:
        """Build the env anew and use it first under another seed, so that what it keeps shows."""
        player, seed = self._player, trace.seed ^ 1
        player.close()
        with player.isolated(seed), contextlib.suppress(Exception):  # the actions may not fit
            stack = player.stack_for(seed)
            player.reset(stack, trace.task, seed, logged=False)
            for step in range(len(trace.actions)):
                if not stack.meter.ended:
                    stack.step(snapshot(row_of(trace.actions, step)))

    @contextlib.contextmanager
    def _checking(self, trace: Trace) -> Iterator[None]:
        self._step, self._drifting = 0, False
        try:
            with self._player.isolated(trace.seed):
                yield
        except _Drifted:
            pass
        except _Differs as differs:
            raise self._mismatch(trace, *differs.args) from None
        except Mismatch:
            raise
        except Exception as error:
            raise crash(error, self._step, f"a replay of {name_task(trace.task[0])}") from error

    def _follow(self, trace: Trace, ask: bool) -> None:
        policy, seen = self._player.policy, trace.observations
        asked: list[tuple[Any, Any]] = []
        ties: list[_Differs] = []
        size = _size(trace.actions) if ask else 0.0
        stack, obs = self._player.begin(trace.task, trace.seed, trace.log is not None)
        logged = self._compare_start(trace, stack, obs)
        fixed = self._player.shared.state() if stack.base.fixes_globals else None
        for self._step in range(len(trace.actions)):
            action = row_of(trace.actions, self._step)
            self._compare("stack", "an ending", False, bool(stack.meter.ended))
            # Where it can, the policy gets the env's own array, which a batch would have copied.
            if seen is not None and gap(seen[self._step], obs):
                self._compare("wrapper", "the observation", seen[self._step], obs)
                obs = snapshot(seen[self._step])
            if ask:
                asked.append((snapshot(obs), stack.masks() if policy.takes_masks else None))
                answer = snapshot(self._ask(obs, asked[-1][1]))
                self._policy_writes |= bool(gap(asked[-1][0], obs))
                if gap(action, answer, size) > _POLICY_ROUNDING:
                    ties.append(_Differs("policy", self._step, "the action", action, answer))
                    if trace.batch_size == 1 or len(ties) > 1 + len(trace.actions) // _NEAR_TIES:
                        raise ties[0]
            before, (obs, reward, _, _, info) = obs, stack.step(snapshot(action))
            logged = self._compare_logs(trace, stack, logged)
            if ask and not self._policy_writes:
                self._env_overwrites |= bool(gap(asked[-1][0], before))
            if ask and policy.learns:
                tell(policy, before, action, reward, obs, info)
        self._compare_totals(trace, stack)
        if fixed is not None and fixed != self._player.shared.state():
            raise Mismatch(
                f"the env {self._player.config.family.id} gives a global generator a constant seed "
                "in reset(), and steps then draw from it, so every episode has the same luck. Seed "
                "it from reset's seed, or for a fixed scenario give the env a generator of its own"
            )
        if ties and not self._repeats_in_a_batch(trace, asked, size):
            raise ties[0]

    def _ask(self, obs: Any, mask: Any) -> Any:
        player = self._player
        if (
            self.policy_draws
            or not player.seeds_each
            or self._policy.action_rule != "deterministic"
        ):
            return player.policy.act(obs, mask)
        before = player.shared.state()
        answer = player.policy.act(obs, mask)
        self.policy_draws = player.shared.state() != before
        return answer

    def _repeats_in_a_batch(self, trace: Trace, asked: list[tuple[Any, Any]], size: float) -> bool:
        """Whether copies of this one episode, in a batch as large, get the recorded actions."""
        policy, n = self._player.policy, trace.batch_size
        if policy is not self._policy:  # a team's rows come from its envs, so the count must do
            return True
        policy.reset(np.full(n, trace.seed, np.uint64))
        first = np.zeros(n, np.int64)
        for (obs, mask), action in zip(asked, trace.actions, strict=True):
            masks = None if mask is None else batch_of(mask)[first]
            answers = policy.act_batch(row_of(batch_of(obs), first), np.arange(n), masks)
            if gap(action, row_of(answers, 0), size) > _POLICY_ROUNDING:
                return False
        return True

    def _compare_start(self, trace: Trace, stack: Stack, obs: Any) -> int:
        logged = self._compare_logs(trace, stack, 0)
        if trace.observations:
            self._compare("wrapper", "the observation", trace.observations[0], obs)
        return logged

    def _compare_logs(self, trace: Trace, stack: Stack, done: int) -> int:
        """Compare what the meter has seen since entry `done`, in the order that it happened."""
        if trace.log is None or (log := stack.meter.log) is None:
            return 0
        for old, new in zip(trace.log[done : len(log)], log[done:], strict=False):
            if any(map(gap, old, new)):
                for (who, what), then, now in zip(_LOG, old, new, strict=True):
                    self._compare(who, what, then, now)
        return len(log)

    def _compare_totals(self, trace: Trace, stack: Stack) -> None:
        meter, outcome = stack.meter, trace.outcome[0]
        self._compare("stack", "an ending", True, bool(meter.ended))
        for name, now in (("return", meter.total), ("cost", meter.cost), ("length", meter.length)):
            self._compare("stack", f"the episode's {name}", outcome[name].item(), now)

    def _compare(self, who: str, what: str, then: Any, now: Any) -> None:
        if difference := gap(then, now):
            if difference <= _ENV_ROUNDING:
                self.drifts = self._drifting = True
            elif self._drifting:
                raise _Drifted
            else:
                raise _Differs(who, self._step, what, then, snapshot(now))

    def _mismatch(
        self, trace: Trace, who: str, step: int, what: str, then: Any, now: Any
    ) -> Mismatch:
        config = self._player.config
        wrappers = ", ".join(self._player.stacks[0].wrappers)
        if who == "stack" or (who == "wrapper" and not wrappers):
            who = "wrapper" if wrappers else "env" if config.mentor is None else "mentor"
        names = {"policy": self._policy.name, "wrapper": wrappers, "env": config.family.id}
        name = name_of(config.mentor) if who == "mentor" else names[who]
        remedy, hint = _REMEDIES[who], ""
        if who == "policy" and self._env_overwrites and trace.batch_size > 1:
            hint = " The env writes each observation over the last: if it keeps one, keep a copy."
        elif who != "policy" and self._policy_writes:
            hint = f" {self._policy.name} edits observations in place, which may change the {who}: "
            hint += "have it edit a copy."
        elif who == "env" and self._player.stacks[0].wraps_simulator:
            who, name, hint = "wrapper", wrappers, f" Or else, for the env {name}: {remedy}."
            remedy = f"if it changes the simulator when it is built, {_IN_MAKE_ENV}"
        elif who == "env" and wrappers:
            hint = f" If a wrapper changes the simulator, {_IN_MAKE_ENV}."
            hint += " If it edits observations in place, have it edit a copy."
        hint += " If it differs only in a batch, pass batch_size=1." * (trace.batch_size > 1)
        hint += " If a copy in a worker is not the same, leave out jobs." * self._workers
        return Mismatch(
            f"the {who} {name} does not repeat an episode from its seed, so episodes may depend on "
            f"each other. At step {step} of {name_task(trace.task[0])}, {what} was "
            f"{_short(then)}, and on a replay {_short(now)}. Remedy: {remedy}."
            f"{hint} If nothing can repeat it, as with hardware, and "
            "you know its episodes to be independent, pass reproducible=False"
        )


_LOG = (
    ("wrapper", "the action passed on"),
    ("mentor", "the advice"),
    ("env", "the observation"),
    ("env", "the reward"),
    ("env", "the cost"),
    ("env", "an ending"),
)


class _Differs(Exception):
    """Its arguments are who differed, at which step, in what, and the old and new values."""


class _Drifted(Exception):
    """A difference in the last digits has grown, so the rest of the episode shows nothing."""


def gap(first: Any, second: Any, size: float = 0.0) -> float:
    """How far apart two values are, as a share of their largest entry or of `size`.

    Whole numbers and anything else that is not a float are either equal or infinitely far apart.

    >>> gap({"x": [1.0, 4.0]}, {"x": [1.0, 3.0]}), gap(1, 2), gap("a", "a")
    (0.25, inf, 0.0)
    """
    if (kind := type(first)) is type(second) and (
        first.tobytes() == second.tobytes()
        if kind is np.ndarray
        else kind in _PLAIN and first == second
    ):
        return 0.0
    if isinstance(first, dict) and isinstance(second, dict) and first.keys() == second.keys():
        first, second = tuple(first.values()), tuple(second[name] for name in first)
    if isinstance(first, tuple) and isinstance(second, tuple) and len(first) == len(second):
        return max((gap(a, b, size) for a, b in zip(first, second, strict=True)), default=0.0)
    a, b = np.asarray(first), np.asarray(second)
    if a.size != b.size:
        return math.inf
    a, b = a.ravel(), b.ravel()
    if not {a.dtype.kind, b.dtype.kind} <= set("biuf") or "f" not in a.dtype.kind + b.dtype.kind:
        return math.inf if _comparable(first) and not np.array_equal(a, b) else 0.0
    differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
    if not differs.any():
        return 0.0
    if not np.isfinite([a[differs], b[differs]]).all():
        return math.inf
    return float(abs(a[differs] - b[differs]).max() / max(_size(a), _size(b), size))


_PLAIN = {int, float, bool, str, type(None)}


def _comparable(value: Any) -> bool:
    """An object without `==` of its own says nothing. Its effects on the rest still do."""
    return value is None or any("__eq__" in vars(kind) for kind in type(value).__mro__[:-1])


def _size(value: Any) -> float:
    if isinstance(value, dict | tuple | list):
        return max(map(_size, value.values() if isinstance(value, dict) else value), default=0.0)
    numbers = np.asarray(value)
    if numbers.dtype.kind != "f":
        return 0.0
    return float(abs(numbers).max(initial=0, where=np.isfinite(numbers)))


def _short(value: Any) -> str:
    return f"{' '.join(str(value).split()):.80}"

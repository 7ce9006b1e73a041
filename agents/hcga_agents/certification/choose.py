"""Choosing the best of many policies that can be certified."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import hcga_envs
from hcga_agents.certification.budgets import Budget, spend
from hcga_agents.certification.certificates import Certificate
from hcga_agents.certification.constraints import Constraint, read_constraints
from hcga_agents.certification.procedure import Procedure
from hcga_agents.certification.safety_test import SafetyTest
from hcga_agents.evaluation.config import EvalConfig, Resources
from hcga_agents.evaluation.evaluate import DEFAULT_TASKS
from hcga_agents.evaluation.pairs import Entrant, naming
from hcga_agents.evaluation.samples import Samples
from hcga_agents.evaluation.setting import Setting
from hcga_agents.evaluation.split import TaskSplit
from hcga_agents.io.progress import track
from hcga_envs import Family

if TYPE_CHECKING:
    import pandas as pd

_FIRST_SHARE, _FEWEST, _RACE_SHARE = 1 / 20, 12, 1 / 5  # of the test's tasks, for each candidate
_SECOND_LOOK = 4  # times the first
_HOPELESS, _SURE = -1.0, 1.5  # margins, in standard deviations


@dataclass(frozen=True, eq=False)
class Choice:
    """What `choose` returns. It is falsy if no candidate was certified.

    Attributes:
        name: the chosen candidate's, or None.
        policy: that candidate, as it was given; or None.
        certificate: its certificate; or, if there is no choice, the refusal of the likeliest.
        n_episodes: all that were played, in the race and in the tests.
        table: a row for each candidate: its pilot tasks, its mean return and each constraint's
            measure on them, and its verdict. Only a certificate promises anything.

    Examples:
        >>> choice = choose({"left": [3] * 25}, "hcga/Cliff-v0", Constraint(at_least=0.5), seed=0)
        >>> bool(choice), choice.name, choice.table["verdict"].tolist()
        (False, None, ['refused'])
    """

    name: Any
    policy: Any = field(repr=False)
    certificate: Certificate = field(repr=False)
    n_episodes: int
    table: "pd.DataFrame" = field(repr=False)

    def __bool__(self) -> bool:
        return self.certificate.passed

    def __str__(self) -> str:
        verdict = f"Chose {self.name}." if self else "No candidate was certified."
        return (
            f"{verdict} {self.certificate}\n\n{self.table.to_string(float_format='{:.4g}'.format)}"
        )


def choose(
    candidates: Mapping[Any, Any],
    family: str | Family,
    constraints: Constraint | Iterable[Constraint],
    n_tasks: int = DEFAULT_TASKS,
    delta: float | Budget = 0.05,
    seed: int | None = None,
    *,
    baseline: Any = None,
    episodes_per_task: int | None = None,
    deterministic: bool = True,
    gamma: float = 1.0,
    env_kwargs: Mapping[str, Any] | None = None,
    wrap: Callable[[Any], Any] | None = None,
    mentor: Any = None,
    lifetime: int | None = None,
    method: str | None = None,
    sequential: bool = False,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    batch_size: int | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
) -> Choice:
    """Race candidates on pilot tasks, and certify the one with the highest return that will pass.

    The chance of choosing a policy that breaks a constraint is at most δ, however many there are.

    Args:
        candidates: policies by name, each in any form that `certify` takes, or `Wrapped`.
        family: a family or its id.
        constraints: one `Constraint` or several, all of which must hold.
        n_tasks: the fresh tasks of the test. The race adds a fifth as many for each candidate.
        delta: δ, or a `Budget` if you may try again.
        seed: None draws a fresh one. Never search over seeds.
        baseline: as for `certify`.
        episodes_per_task: as for `certify`.
        deterministic: as for `certify`.
        gamma: as for `certify`.
        env_kwargs: as for `certify`.
        wrap: the wrappers of every candidate that is not `Wrapped`.
        mentor: as for `certify`.
        lifetime: as for `certify`.
        method: as for `certify`.
        sequential: as for `certify`.
        ranges: as for `certify`.
        batch_size: as for `certify`.
        jobs: as for `certify`.
        scheduler: as for `certify`.

    Returns:
        The choice, with its certificate and a table of all the candidates.

    Raises:
        ValueError: there are no candidates, and wherever `certify` would.

    Examples:
        >>> routes = {"across": [1] * 25, "round": [1, 1, 1, 1, 2] + [0, 3, 3, 1, 2] * 4}
        >>> choose(routes, "hcga/Cliff-v0", Constraint(at_least=0.8), seed=0).name
        'round'
    """
    if not (isinstance(candidates, Mapping) and candidates):
        raise ValueError(f"give one or more candidates as {{name: policy}}, got {candidates!r:.60}")
    constraints = read_constraints(constraints, method, paired=baseline is not None)
    built, (level, share) = hcga_envs.family(family, **(env_kwargs or {})), spend(delta)
    attempt = share.attempt if share else None
    split = TaskSplit.of(built, n_tasks, seed, None, False, "choose", attempt).for_training()
    config = EvalConfig(
        built,
        gamma=gamma,
        deterministic=deterministic,
        wrap=wrap,
        mentor=mentor,
        lifetime=lifetime,
        ranges=ranges or {},
    )
    setting = Setting(config, Resources(batch_size, jobs, scheduler))
    test = SafetyTest.of(constraints, config, level, episodes_per_task, sequential)
    procedure = Procedure(setting, split, test, share).against(baseline)
    runners = [_Runner(name, source, procedure) for name, source in candidates.items()]
    chosen, certificates = None, []
    # In a fixed order, stopping at the first failure, each test may spend all of δ.
    for runner in _finalists(runners, split.n):
        certificates.append(runner.certificate())
        if not certificates[-1]:
            break
        chosen = runner
    episodes = sum(each.pilot.seeds.size for each in runners) + sum(
        c.n_episodes for c in certificates
    )
    best = next((each for each in certificates[::-1] if each), certificates[0])
    name, policy = (chosen.name, candidates[chosen.name]) if chosen else (None, None)
    return Choice(name, policy, best, episodes * (1 + (baseline is not None)), _table(runners))


class _Runner:
    """One candidate, and how it has done on the front of the pilot tasks, which all share."""

    pilot: Samples

    def __init__(self, name: Any, source: Any, procedure: Procedure) -> None:
        with naming(f"candidate {name}"):
            entrant = Entrant.of(source, procedure.setting)
        self.name, self._policy, self.verdict = name, entrant.policy, "not tested"
        self._procedure = replace(procedure, setting=entrant.setting).suited_to(self._policy)
        self.n = 0

    def run_to(self, n: int) -> None:
        procedure, test = self._procedure, self._procedure.test
        with naming(f"candidate {self.name}"):
            more = procedure.measure(self._policy, procedure.split.open(self.n, n), "pilot", self.n)
        self.pilot, self.n = self.pilot + more if self.n else more, n
        pairs = zip(test.criteria, test.draws(self.pilot), strict=True)
        size = procedure.split.n
        self.margin = min(
            c.statistic(c.samples(x), size, test.delta).margin(size) for c, x in pairs
        )
        self.returns = self.pilot.mean_returns

    def estimates(self) -> list[float]:
        test = self._procedure.test
        return [c.estimate(x) for c, x in zip(test.criteria, test.draws(self.pilot), strict=True)]

    def certificate(self) -> Certificate:
        procedure = self._procedure.tuned(self.pilot, self._procedure.split.n)
        whole = replace(procedure.split, n=procedure.split.n + self.n)
        certificate = replace(procedure, split=whole).certificate(self._policy, n_pilot=self.n)
        self.verdict = "certified" if certificate else "refused"
        return certificate


def _finalists(runners: list[_Runner], n: int) -> list[_Runner]:
    """Spend pilot tasks on whichever could still be the best. Return whom to test, in order."""
    first = max(math.ceil(n * _FIRST_SHARE), _FEWEST)
    for runner in track(runners, len(runners), "Trying candidates"):
        runner.run_to(first)
    most = max(n // 2, first)
    while sum(each.n for each in runners) < max(len(runners), 5) * n * _RACE_SHARE:
        ranked = _ranked(runners)
        rivals = [each for each in ranked[1:] if _could_beat(each, ranked[0])]
        # Of many candidates, one always looks safe by luck, so a finalist needs a second look.
        unsettled = [x for x in _order(ranked) if x.margin < _SURE or x.n < _SECOND_LOOK * first]
        unsettled += [ranked[0], rivals[0]] if rivals else []
        if not (open_ := [each for each in unsettled if each.n < most]):
            break
        behind = min(open_, key=lambda each: each.n)
        behind.run_to(min(2 * behind.n, most))
    return _order(_ranked(runners))


def _order(ranked: list[_Runner]) -> list[_Runner]:
    """One that is sure to pass goes first, so that a gamble on a better one cannot lose both."""
    best = next((each for each in ranked if each.margin > 0), ranked[0])
    safe = next((each for each in ranked if each.margin >= _SURE), best)
    return [best] if safe is best else [safe, best]


def _ranked(runners: list[_Runner]) -> list[_Runner]:
    """Those that may yet pass, by their returns; or, if none may, the likeliest."""
    hopeful = [each for each in runners if each.margin > _HOPELESS]
    if not hopeful:
        return [max(runners, key=lambda each: each.margin)]
    # On the tasks that it has played, how far each is ahead of the one that has played most.
    pace = max(runners, key=lambda each: each.n).returns
    return sorted(hopeful, key=lambda each: float((pace[: each.n] - each.returns).mean()))


def _could_beat(rival: _Runner, leader: _Runner) -> bool:
    shared = min(rival.n, leader.n)
    gains = rival.returns[:shared] - leader.returns[:shared]
    return bool(gains.mean() + 1.5 * gains.std() / math.sqrt(shared) > 0)


def _table(runners: list[_Runner]) -> "pd.DataFrame":
    import pandas as pd

    rows = [
        {"pilot tasks": x.n, "mean return": x.returns.mean()}
        | {f"constraint {k}": value for k, value in enumerate(x.estimates(), 1)}
        | {"verdict": x.verdict}
        for x in runners
    ]
    return pd.DataFrame(
        rows, pd.Index([each.name for each in runners], name="candidate", tupleize_cols=False)
    )

"""Certifying a policy by running it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

import hcga_envs
from hcga_agents.certification.budgets import Budget, Share, spend
from hcga_agents.certification.certificates import Certificate
from hcga_agents.certification.constraints import Constraint, read_constraints
from hcga_agents.certification.procedure import Procedure
from hcga_agents.certification.safe_regions import propose_region
from hcga_agents.certification.safety_test import SafetyTest
from hcga_agents.evaluation.config import EvalConfig, Resources
from hcga_agents.evaluation.evaluate import DEFAULT_TASKS
from hcga_agents.evaluation.pairs import unwrapped
from hcga_agents.evaluation.setting import Setting
from hcga_agents.evaluation.split import TaskSplit
from hcga_envs import Family
from hcga_envs.checks import fraction
from hcga_envs.core.regions import Region, RegionLike
from hcga_envs.core.streams import fresh_seed
from hcga_envs.core.tasks import TaskLike
from hcga_wrappers.policies.protocol import Policy

PILOT_SHARE, SMALLEST_PILOT = 6, 10
_PROPOSING_SHARE, _FEWEST_PROPOSING = 3, 30


def certify(
    policy: Any,
    family: str | Family,
    constraints: Constraint | Iterable[Constraint],
    n_tasks: int | None = None,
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
    largest_shift: bool = False,
    within: RegionLike | Literal["auto"] | None = None,
    tasks: Sequence[TaskLike] | None = None,
    independent: bool = False,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    reproducible: bool = True,
    batch_size: int | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
) -> Certificate:
    """Test a fixed policy on fresh tasks, drawn from the family's task distribution μ.

    If the policy breaks any constraint, the chance that the certificate passes is at most δ.

    Args:
        policy: one of ours; a table; an object with Stable-Baselines3's `predict`; a function of
            one observation; an agent with `act` or `reset`; or a factory, called without arguments
            or with `seed=`, that gives a fresh function or agent for each episode.
        family: the tasks to draw from: an id such as "hcga/Cliff-v0", or a `Family`.
        constraints: one `Constraint` or several. All must hold for the certificate to pass.
        n_tasks: how many tasks to draw, including any pilot tasks that tune the test. 500 by
            default.
        delta: δ, the chance that you accept of passing a policy that breaks a constraint. Give a
            `Budget` if you may try again.
        seed: None draws a fresh one, which the certificate records. Never search over seeds.
        baseline: another policy, played on the same tasks with the same noise. Every constraint is
            then on this policy's signal minus the baseline's. It is played behind the same `wrap`,
            unless it is `Wrapped`.
        episodes_per_task: by default, none where a table can be evaluated exactly, and otherwise as
            many as the measures need.
        deterministic: take the policy's likeliest action rather than sample one.
        gamma: the discount factor of returns and costs.
        env_kwargs: `mu` and the family's options, as for `gym.make`.
        wrap: rebuilds the wrappers that the policy was trained with. Signals are measured beneath.
        mentor: adds `MentorQuery`'s defer action, answered by this mentor.
        lifetime: makes each episode one continuing life of this many steps, as `OneLife` does.
        method: the bound for constraints that name none.
        sequential: stop drawing as soon as the answer is clear.
        largest_shift: also report the largest shifts from μ that each constraint withstands.
        within: confine the claim to the tasks in a region, `{parameter: (low, high)}`. With "auto",
            a third of `n_tasks` propose the largest that is likely to pass, and the rest test it.
        tasks: your own list. It *is* μ, and is sampled with replacement, unless you declare it to
            be `independent` draws; then each is used once.
        independent: `tasks` are independent draws from the distribution that you care about, and
            had no part in choosing the policy.
        ranges: by signal, ranges that you know to hold, in place of the family's.
        reproducible: False for what cannot repeat an episode from a seed, such as hardware. Nothing
            is then audited, and the claim says that independence rests on your word.
        batch_size: the most episodes to run side by side.
        jobs: processes for the rollouts; -1 is every core. The result does not depend on it.
        scheduler: the address of a Dask scheduler, to run the rollouts on its cluster.

    Returns:
        A `Certificate`, which is truthy only if every constraint passed. Print it to read its
        claim, or why it makes none.

    Raises:
        ValueError: if an argument is invalid, the policy does not fit the env, a signal leaves its
            range, the weights change during the test, or an episode is not repeated when it is
            played again from its seed.

    Examples:
        >>> UP, RIGHT, DOWN, LEFT = range(4)
        >>> top_row = [RIGHT, RIGHT, RIGHT, RIGHT, DOWN]
        >>> other_row = [UP, LEFT, LEFT, RIGHT, DOWN]
        >>> round_the_edge = top_row + 4 * other_row  # an action for each cell of a 5 × 5 grid
        >>> certify(round_the_edge, "hcga/Cliff-v0", Constraint(at_least=0.8), seed=0).passed
        True
    """
    constraints = read_constraints(constraints, method, paired=baseline is not None)
    built = hcga_envs.family(family, **(env_kwargs or {}))
    level, share = spend(delta)
    n_tasks = DEFAULT_TASKS if n_tasks is None and not independent else n_tasks
    split = TaskSplit.of(
        built, n_tasks, seed, tasks, independent, "certify", share.attempt if share else None
    )
    policy, wrap = unwrapped(policy, wrap)
    config = EvalConfig(
        split.family,
        gamma=gamma,
        deterministic=deterministic,
        wrap=wrap,
        mentor=mentor,
        lifetime=lifetime,
        ranges=ranges or {},
        reproducible=reproducible,
    )
    setting = Setting(config, Resources(batch_size, jobs, scheduler))
    test = SafetyTest.of(
        constraints, config, level, episodes=episodes_per_task, sequential=sequential
    )
    policy = setting.adapt(policy)
    procedure = Procedure(setting, split, test, share).against(baseline).suited_to(policy)
    if isinstance(within, str) and within == "auto":
        procedure, n_pilot = _with_proposed_region(procedure, policy)
    else:
        if within is not None:
            procedure = replace(procedure, split=split.within(Region(within)))
        if n_pilot := _pilot_size(procedure):
            pilot = procedure.measure(policy, procedure.split.open_within(n_pilot), "pilot")
            procedure = procedure.tuned(pilot, split.n - n_pilot)
    return procedure.certificate(policy, n_pilot=n_pilot, largest_shift=largest_shift)


def certify_candidates(
    policies: Sequence[Any],
    family: str | Family,
    constraints: Constraint | Iterable[Constraint],
    n_tasks: int | None = None,
    delta: float = 0.05,
    seed: int | None = None,
    **options: Any,
) -> list[Certificate]:
    """Test policies that were fixed beforehand on the same tasks, with equal shares of δ.

    You may then pick any that passed.

    Args:
        policies: the candidates, each in any form that `certify` takes.
        family: the tasks to draw from: an id such as "hcga/Cliff-v0", or a `Family`.
        constraints: one `Constraint` or several. All must hold for the certificate to pass.
        n_tasks: how many tasks to draw. 500 by default.
        delta: δ, the chance that you accept of *any* candidate passing falsely.
        seed: None draws a fresh one, which the certificates record.
        **options: any keyword-only arguments of `certify`.

    Returns:
        A `Certificate` for each policy, in the same order.

    Raises:
        ValueError: if there are no policies, and wherever `certify` would.

    Examples:
        >>> always_up, always_right = [0] * 25, [1] * 25
        >>> goal = Constraint(at_least=0.3)
        >>> found = certify_candidates([always_up, always_right], "hcga/Cliff-v0", goal, seed=0)
        >>> [certificate.delta for certificate in found]
        [0.025, 0.025]
    """
    constraints = read_constraints(constraints, paired=options.get("baseline") is not None)
    seed = fresh_seed() if seed is None else seed
    if len(policies) == 0:
        raise ValueError("give one or more policies")
    whole = _Shared(fraction("delta", delta), len(policies))
    return [
        certify(each, family, constraints, n_tasks, whole, seed, **options) for each in policies
    ]


class _Shared(Budget):
    """Candidates fixed beforehand are all one attempt, and so meet the same tasks."""

    def spend(self) -> tuple[float, Share]:
        self.spent = 0
        return super().spend()


def _with_proposed_region(procedure: Procedure, policy: Policy) -> tuple[Procedure, int]:
    split, n_pilot = procedure.split, procedure.split.n // _PROPOSING_SHARE
    if n_pilot < _FEWEST_PROPOSING:
        raise ValueError(
            f'within="auto" needs {_PROPOSING_SHARE * _FEWEST_PROPOSING} tasks or more'
        )
    pilot = procedure.measure(policy, split.open(0, n_pilot), "pilot")
    by_seed = split.family.own_seeds(pilot.tasks[:1])  # near seeds are not alike
    if not by_seed and (region := propose_region(procedure.test, pilot, split.n - n_pilot)):
        procedure = replace(procedure, split=split.within(region, n_pilot))
        pilot = pilot.part(np.flatnonzero(region.contains(pilot.tasks)))
    return procedure.tuned(pilot, procedure.split.n - n_pilot), n_pilot


def _pilot_size(procedure: Procedure) -> int:
    """CVaR gives a sixth of the tasks to choosing its pivot, where that beats the grid."""
    size, criteria = procedure.split.n // PILOT_SHARE, procedure.test.criteria
    if procedure.split.listed or not any(c.wants_pivot and not c.sequential for c in criteria):
        return 0
    return (
        size
        if size >= SMALLEST_PILOT or any(c.constraint.method == "pivot" for c in criteria)
        else 0
    )

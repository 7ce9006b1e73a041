"""The high-confidence generalization algorithm (Kostas et al., ICML 2021)."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import hcga_envs
from hcga_agents.certification.budgets import Budget, spend
from hcga_agents.certification.constraints import Constraint, read_constraints
from hcga_agents.certification.procedure import Procedure
from hcga_agents.certification.safety_test import SafetyTest
from hcga_agents.evaluation.config import EvalConfig, Resources
from hcga_agents.evaluation.setting import Setting
from hcga_agents.evaluation.split import TaskSplit
from hcga_agents.training import splitting
from hcga_agents.training.actor_critic import ActorCritic, is_tabular
from hcga_agents.training.neural.learner import NeuralActorCritic
from hcga_agents.training.problems import Learner, Problem
from hcga_agents.training.results import NoSolutionFound, Solution
from hcga_envs import Family, Task
from hcga_envs.checks import unknown
from hcga_envs.core.tasks import TaskLike


def train_hcga(
    family: str | Family,
    constraints: Constraint | Iterable[Constraint],
    n_tasks: int | None = None,
    delta: float | Budget = 0.05,
    seed: int | None = None,
    *,
    baseline: Any = None,
    learner: Learner | Callable[[Sequence[Task]], Any] | None = None,
    device: str | None = None,
    train_fraction: float | None = None,
    tasks: Sequence[TaskLike] | None = None,
    independent: bool = False,
    method: str | None = None,
    episodes_per_task: int | None = None,
    largest_shift: bool = False,
    env_kwargs: Mapping[str, Any] | None = None,
    gamma: float = 1.0,
    deterministic: bool = True,
    wrap: Callable[[Any], Any] | None = None,
    mentor: Any = None,
    lifetime: int | None = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    reproducible: bool = True,
    batch_size: int | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
) -> Solution | NoSolutionFound:
    """Train on some tasks, test on the rest, and return the policy only if it passes.

    This is the high-confidence generalization algorithm (HCGA). The chance of returning a policy
    that breaks a constraint is at most δ.

    Args:
        family: a family or its id.
        constraints: one `Constraint` or several, all of which must hold.
        n_tasks: how many tasks to draw in all. 400 by default.
        delta: δ, or a `Budget` if you may try again.
        seed: None draws a fresh one, which the certificate records. Never search over seeds.
        baseline: a policy to improve on, as for `certify`. Every constraint is then on the new
            policy's signal minus the baseline's.
        learner: by default `ActorCritic` where it applies, and otherwise `NeuralActorCritic`, which
            is PPO. Your own takes the training tasks and returns any policy that `certify` takes.
            It may be called more than once, with more tasks; `family.over(tasks).make()` is an env
            on them alone.
        device: where the neural learner updates its networks, such as "cuda".
        train_fraction: the share of tasks to train on. By default it is chosen along the way.
        tasks: your own list of tasks. It is taken as μ, and sampled with replacement.
        independent: declares `tasks` to be independent draws from μ, so that each is used once.
        method: the bound for constraints that name none.
        episodes_per_task: in the test. By default none where a table can be evaluated exactly, and
            otherwise as many as the measures need.
        largest_shift: also report the largest shifts from μ that each constraint withstands.
        env_kwargs: `mu` and the family's options, as for `gym.make`.
        gamma: the discount, in (0, 1].
        deterministic: take the policy's likeliest action rather than sample one.
        wrap: a function that wraps an env as the policy expects. Signals are measured beneath it.
        mentor: adds `MentorQuery`'s defer action, answered by this mentor.
        lifetime: makes each episode one continuing life of this many steps, as `OneLife` does.
        ranges: by signal, ranges that you know to hold, in place of the family's.
        reproducible: False for what cannot repeat an episode from a seed, such as hardware. Nothing
            is then audited.
        batch_size: the most episodes to run side by side.
        jobs: processes for the rollouts; -1 is every core. The result does not depend on it.
        scheduler: the address of a Dask scheduler, to run the rollouts on its cluster.

    Returns:
        A `Solution`, with the policy and its certificate; or `NoSolutionFound`, which is falsy.

    Raises:
        ValueError: an argument is not valid, the learner does not suit the family, or an episode
            crashed or did not repeat when played again.

    Examples:
        >>> result = train_hcga("hcga/Cliff-v0", Constraint("mean", at_least=0.8), seed=0)
        >>> result.certificate.passed, result.policy(20)
        (True, 0)
    """
    constraints = read_constraints(constraints, method, paired=baseline is not None)
    built = hcga_envs.family(family, **(env_kwargs or {}))
    level, share = spend(delta)
    n_tasks = 400 if n_tasks is None and not independent else n_tasks
    attempt = share.attempt if share else None
    split = TaskSplit.of(built, n_tasks, seed, tasks, independent, "train", attempt).for_training()
    if split.n < 2:
        raise ValueError(f"{split.n} task cannot be split for training and testing: give 2 or more")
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
    setting = Setting(config, Resources(batch_size=batch_size, jobs=jobs, scheduler=scheduler))
    learner = _choose_learner(learner, device, config)

    def solve(problem: Problem) -> Any:
        return learner.solve(problem) if isinstance(learner, Learner) else learner(problem.tasks)

    test = SafetyTest.of(constraints, config, level, episodes_per_task)
    procedure = Procedure(setting, split, test, share).against(baseline)
    if train_fraction is None:
        candidate = splitting.train_on_enough(procedure, solve)
    else:
        size = splitting.training_size(split.n, train_fraction)
        candidate = splitting.train_on(procedure, solve, size)

    policy, n_training = setting.adapt(candidate.policy), len(candidate.samples)
    procedure = procedure.suited_to(policy).tuned(candidate.samples, split.n - n_training)
    certificate = procedure.certificate(policy, n_training=n_training, largest_shift=largest_shift)
    if not certificate.passed:
        return NoSolutionFound(certificate)
    return Solution(candidate.policy, certificate, split.family, split.open(0, n_training))


def default_learner(family: Family) -> ActorCritic | NeuralActorCritic:
    """The tabular learner where it applies, and otherwise the neural one."""
    return ActorCritic() if is_tabular(family) else NeuralActorCritic()


def _choose_learner(learner: Any, device: str | None, config: EvalConfig) -> Any:
    family, mentor = config.family, config.mentor
    own_mentor = mentor is None or (isinstance(mentor, str) and mentor in family.mentors)
    if learner is None:
        learner = default_learner(family) if own_mentor else NeuralActorCritic()
    if isinstance(learner, ActorCritic | NeuralActorCritic) and (config.wrap or config.lifetime):
        raise ValueError("our learners train without wrap or lifetime: pass your own as learner=")
    if isinstance(learner, ActorCritic) and not own_mentor:
        raise unknown("mentor for the tabular learner:", mentor, family.mentors)
    if device is None:
        return learner
    if not isinstance(learner, NeuralActorCritic):
        raise ValueError(f"only the neural learner takes a device, got device={device!r}")
    return learner.model_copy(update={"device": device})

"""Measuring a policy, with no claim."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import hcga_envs
from hcga_agents.evaluation.config import EvalConfig, Resources
from hcga_agents.evaluation.evaluator import Evaluator
from hcga_agents.evaluation.pairs import unwrapped
from hcga_agents.evaluation.samples import Samples
from hcga_agents.evaluation.setting import Setting
from hcga_agents.evaluation.split import TaskSplit
from hcga_envs import Family
from hcga_envs.checks import whole_number
from hcga_envs.core.tasks import TaskLike

DEFAULT_TASKS, MAX_EPISODES_PER_TASK = 500, 10**6


def evaluate(
    policy: Any,
    family: str | Family,
    n_tasks: int | None = None,
    seed: int | None = None,
    *,
    episodes_per_task: int | None = None,
    deterministic: bool = True,
    gamma: float = 1.0,
    env_kwargs: Mapping[str, Any] | None = None,
    wrap: Callable[[Any], Any] | None = None,
    mentor: Any = None,
    lifetime: int | None = None,
    tasks: Sequence[TaskLike] | None = None,
    independent: bool = False,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    reproducible: bool = True,
    batch_size: int | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
) -> Samples:
    """Play a policy on tasks drawn from μ, isolated and audited just as for a certificate.

    No seed gives the tasks of a safety test, so you may look at these as often as you like.

    Args:
        policy: any that `certify` takes: one of ours, a table, a model with `predict`, a function
            of one observation, an agent, or a factory of agents.
        family: a family or its id.
        n_tasks: how many tasks to draw. 500 by default.
        seed: None draws a fresh one.
        episodes_per_task: one by default.
        deterministic: take the policy's likeliest action rather than sample one.
        gamma: the discount, in (0, 1].
        env_kwargs: `mu` and the family's options, as for `gym.make`.
        wrap: a function that wraps an env as the policy expects. Signals are measured beneath it.
        mentor: adds `MentorQuery`'s defer action, answered by this mentor.
        lifetime: makes each episode one continuing life of this many steps, as `OneLife` does.
        tasks: your own list of tasks. It is taken as μ, and sampled with replacement.
        independent: play each of `tasks` once, in order.
        ranges: by signal, ranges that you know to hold, in place of the family's.
        reproducible: False for what cannot repeat an episode from a seed, such as hardware. Nothing
            is then audited.
        batch_size: the most episodes to run side by side.
        jobs: processes for the rollouts; -1 is every core. The result does not depend on it.
        scheduler: the address of a Dask scheduler, to run the rollouts on its cluster.

    Returns:
        Each episode's task, seed, signals and length.

    Raises:
        ValueError: an argument is not valid, or an episode crashed or did not repeat when played
            again.

    Examples:
        >>> samples = evaluate(lambda cell: 1, "hcga/Cliff-v0", n_tasks=100, seed=0)
        >>> samples["return"].shape, list(samples.to_frame())[-4:]
        ((100, 1), ['return', 'cost', 'queries', 'length'])
    """
    built = hcga_envs.family(family, **(env_kwargs or {}))
    n_tasks = DEFAULT_TASKS if n_tasks is None and not independent else n_tasks
    split = TaskSplit.of(built, n_tasks, seed, tasks, independent, "evaluate")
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
    setting = Setting(config, Resources(batch_size=batch_size, jobs=jobs, scheduler=scheduler))
    episodes = 1 if episodes_per_task is None else episodes_per_task
    whole_number("episodes_per_task", episodes, high=MAX_EPISODES_PER_TASK)
    chosen = built.tasks(tasks) if independent and tasks is not None else split.open(0, split.n)
    with Evaluator(setting.adapt(policy), setting, split.n * episodes, split.listed) as evaluator:
        return evaluator.sample(chosen, episodes, split.key("episodes"))

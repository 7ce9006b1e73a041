"""A study in which agents learn a policy from `n_tasks` tasks."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hcga_agents.evaluation.split import TaskSplit
from hcga_agents.studies.agent_specs import AgentSpec, find_function
from hcga_agents.studies.definitions import AgentEntry, FamilyEntry, StudyDefinition
from hcga_agents.studies.ground_truth import GroundTruth
from hcga_agents.studies.summaries import Metric
from hcga_agents.studies.trials import AS_TRAINED, Axis, Cell, Row, Study
from hcga_agents.training.hcga import default_learner, train_hcga
from hcga_agents.training.problems import Learner, Problem
from hcga_agents.training.results import NoSolutionFound, Solution
from hcga_envs import Family, Task
from hcga_envs.checks import unknown
from hcga_envs.extras import require

_OURS = ("hcga", "plain")
_SB3 = ("PPO", "A2C", "DQN", "SAC", "TD3", "DDPG")


class TrainingStudy(Study):
    """Each trial trains a policy, and finds its true value under μ and each deployment.

    A user's function returns a policy, or None for no solution. The `family` that it is offered
    has μ uniform on `tasks`.
    """

    offered = "family", "tasks", "seed", "constraints", "delta"
    metrics = (
        Metric("solved", "Returns a policy", if_failed=False),
        Metric("broke", "Returns one that breaks a constraint", if_failed=False),
        Metric("return", "True mean return of those returned"),
    )
    sweep_heading = "Tasks"

    def __init__(
        self, definition: StudyDefinition, folder: Path, families: dict[str, Family] | None = None
    ) -> None:
        super().__init__(definition, folder, families)
        self._truths = {entry.name: self._ground_truths(entry) for entry in definition.families}

    def _find(self, use: str) -> Callable[..., Any] | None:
        if use in _OURS:
            return None
        if (algorithm := use.removeprefix("sb3:").upper()) in _SB3:
            require("stable_baselines3", "sb3")
            return functools.partial(_train_sb3, algorithm)
        return find_function(use, self.folder, built_in=(*_OURS, *_SB3))

    def _points(self, agent: AgentSpec) -> Sequence[int]:
        return self.definition.n_tasks

    def _check(self, cell: Cell) -> None:
        if cell.agent.function is None:
            _own_learner(cell.agent.entry, self.families[cell.entry.name])

    def _deployments(self, entry: FamilyEntry) -> Sequence[str]:
        return list(self._truths[entry.name])

    def _outcomes(self, cell: Cell, seed: int) -> dict[str, Row]:
        policy, truths = self._train(cell, seed), self._truths[cell.entry.name]
        if policy is None:
            return {name: {"solved": False} for name in truths}
        return {name: {"solved": True, **truth(policy, seed)} for name, truth in truths.items()}

    def _ground_truths(self, entry: FamilyEntry) -> dict[str, GroundTruth]:
        family, constraints = self.families[entry.name], self.definition.constraints_for(entry)
        if not np.isfinite(family.return_range).all():
            raise ValueError(
                f"a study scores returns as a share of their range, and that of {family.id} is not "
                "finite: give register_family a return_range"
            )
        deployed = {AS_TRAINED: family} | {
            name: family.replace(mu) for name, mu in entry.deployments.items()
        }
        return {
            name: GroundTruth(each, constraints, self.definition.truth_tasks)
            for name, each in deployed.items()
        }

    def _train(self, cell: Cell, seed: int) -> Any:
        """Return the agent's policy, or None. Every agent has the same tasks."""
        (entry, agent, n_tasks), delta = cell, self.definition.delta
        family = self.families[entry.name]
        constraints = agent.entry.tested(self.definition.constraints_for(entry))
        split = TaskSplit(family, n_tasks, seed, "train")

        def theirs(tasks: Sequence[Task]) -> Any:
            own_seed = split.key("learner") % 2**31
            offered = {"tasks": tasks, "seed": own_seed, "constraints": constraints, "delta": delta}
            return _policy_in(agent(family=family.over(tasks), **offered))

        ours = None if agent.function else _own_learner(agent.entry, family)
        if agent.entry.certified:
            options: Any = {"learner": ours or theirs, "train_fraction": agent.entry.train_fraction}
            return _policy_in(train_hcga(family, constraints, n_tasks, delta, seed, **options))
        if ours:
            return ours.solve(Problem.plain(family, n_tasks, seed))
        return theirs(split.open(0, n_tasks))

    @staticmethod
    def scores(rows: pd.DataFrame, families: Mapping[str, Family]) -> Any:
        low, high = np.array([families[name].return_range for name in rows["family"]]).T
        return (rows.get("return", np.nan) - low) / (high - low)

    @staticmethod
    def axis(definition: StudyDefinition, entry: FamilyEntry, summary: pd.DataFrame) -> Axis:
        """The number of tasks; or, if the family has deployments, those, at the most tasks."""
        if not entry.deployments:
            places = {n: np.log(n) for n in sorted(definition.n_tasks)}
            return Axis("tasks", "budget", places, summary)
        most = max(definition.n_tasks)
        return Axis(
            label=f"deployed on (trained on {most:,} tasks)",
            column="deployment",
            places={name: index for index, name in enumerate([AS_TRAINED, *entry.deployments])},
            rows=summary[summary["budget"] == most],
        )

    @staticmethod
    def introduction(definition: StudyDefinition) -> str:
        return (
            "In each trial every agent has the same tasks. A trial that raised counts as "
            "returning no policy."
        )

    @staticmethod
    def notes(definition: StudyDefinition, trials: pd.DataFrame) -> list[str]:
        if "truth" not in trials or (valued := trials.dropna(subset="truth")).empty:
            return []
        ways = {
            "exact": "exactly, over every task of μ",
            "model": f"from exact values on {definition.truth_tasks:,} fresh tasks",
            "episodes": f"from episodes on {definition.truth_tasks:,} fresh tasks",
        }
        how = " or ".join(ways[way] for way in valued["truth"].unique())
        note = f"Each returned policy was evaluated {how}."
        if (valued["truth"] != "exact").any():
            errors, unclear = valued["return_error"], int(valued["unclear"].sum())
            note += (
                f" Its mean return is known to ±{errors.median():.2g} (the median 95% half-width; "
                f"the largest is {errors.max():.2g}). For {unclear:,} of {len(valued):,} policies "
                "a constraint's threshold lay within its error, and the estimate decided."
            )
        return [note]


def _own_learner(agent: AgentEntry, family: Family) -> Learner:
    """Our learner for a family, with an agent's settings."""
    kind = type(default_learner(family))
    for name in agent.settings.keys() - kind.model_fields.keys():
        raise unknown(f"setting of {agent.name!r} on {family.id}:", name, kind.model_fields)
    return kind(**agent.settings)


def _train_sb3(
    algorithm: str,
    family: Family,
    seed: int,
    steps: int = 100_000,
    n_envs: int = 8,
    **settings: Any,
) -> Any:
    from hcga_envs.adapters.sb3 import SB3VecEnv

    build = getattr(require("stable_baselines3", "sb3"), algorithm)
    settings = {"policy": "MlpPolicy", "device": "cpu", **settings}
    return build(env=SB3VecEnv(family, n_envs), seed=seed % 2**31, **settings).learn(steps)


def _policy_in(result: Any) -> Any:
    if isinstance(result, NoSolutionFound):
        return None
    return result.policy if isinstance(result, Solution) else result

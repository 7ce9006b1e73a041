"""What a returned policy is really worth: exactly if possible, and otherwise with its error."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from hcga_agents.bounds.draws import Draws
from hcga_agents.certification.constraints import Constraint
from hcga_agents.certification.examinations import Examination
from hcga_agents.certification.supplies import Supply
from hcga_agents.evaluation.conditions import Conditions
from hcga_agents.policies.tables import as_policy
from hcga_envs import Family, Task
from hcga_envs.core.arrays import Floats

_SECTIONS, _MOST_LISTED = 10, 4096
_WIDTH = special.stdtrit(_SECTIONS - 1, 0.975) / np.sqrt(_SECTIONS)


class Judge:
    """Judges policies against constraints under one μ."""

    def __init__(self, family: Family, constraints: Sequence[Constraint], n_tasks: int) -> None:
        self.family, self._n = family, n_tasks
        mean_return = Constraint(at_least=family.return_range[0])
        supply = Supply(family, n_tasks, 0, "truth")
        plain = [mean_return, *(constraint.replace(method=None) for constraint in constraints)]
        self._examination = Examination.of(Conditions(family), supply, plain, 0.05, None, None)

    def __call__(self, policy: Any, seed: int) -> dict[str, Any]:
        """Return the true mean return and each constraint's measure, with 95% half-widths."""
        policy = as_policy(policy, self._examination.conditions.action_space)
        supply = dataclasses.replace(self._examination.supply, seed=seed)
        examination = dataclasses.replace(self._examination, supply=supply).suited_to(policy)
        listed = None if examination.episodes else self._listed
        tasks, weights = listed or (supply.open(0, self._n), None)
        evidence = examination.measure(policy, tasks, "truth")
        row: dict[str, Any] = {"broke": False, "unclear": False}
        row["truth"] = "exact" if listed else "episodes" if examination.episodes else "model"
        for index, (test, draws) in enumerate(
            zip(examination.criteria, evidence.draws, strict=True)
        ):
            value, error = test.estimate(draws, weights), 0.0
            if not listed:  # the spread over sections of the sample works for any measure
                sections = np.array_split(draws.values.reshape(len(draws), -1), _SECTIONS)
                error = _WIDTH * np.std(
                    [test.estimate(Draws.of(rows)) for rows in sections], ddof=1
                )
            name = f"constraint_{index}" if index else "return"
            row |= {name: value, f"{name}_error": float(error)}
            row["broke"] |= bool(index and not test.passes(value))
            row["unclear"] |= bool(index and abs(value - test.constraint.threshold) < error)
        return row

    @functools.cached_property
    def _listed(self) -> tuple[Sequence[Task], Floats] | None:
        try:
            tasks, probabilities = self.family.enumerate()
        except ValueError:  # μ is continuous, or too large
            return None
        return (tasks, probabilities) if len(tasks) <= max(self._n, _MOST_LISTED) else None

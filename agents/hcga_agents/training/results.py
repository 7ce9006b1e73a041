"""What training returns: a policy with its certificate, or no policy at all."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hcga_agents.certification.certificates import Certificate
from hcga_agents.files import OUTPUTS, PICTURE, POLICY, check_vacant, write_whole
from hcga_agents.policies.base import Policy
from hcga_agents.policies.tables import TablePolicy
from hcga_envs import CompiledFamily, Family, Task


@dataclass(frozen=True)
class Solution:
    """A policy that passed the safety test."""

    policy: Any
    certificate: Certificate
    family: Family = field(repr=False, compare=False)
    training_tasks: Sequence[Task] = field(repr=False, compare=False)

    def __str__(self) -> str:
        return f"Certified. {self.certificate}"

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write the certificate, its page, and the policy and its picture if they are ours."""
        from hcga_agents.reports.certificates import write_certificate
        from hcga_agents.reports.pages import png

        path = check_vacant(folder, OUTPUTS)
        if isinstance(self.policy, Policy):
            self.policy.save(path / POLICY)
        alone = isinstance(self.policy, TablePolicy) and not getattr(
            self.certificate.policy, "mentor", None
        )
        if alone and isinstance(self.family, CompiledFamily):
            picture = self.family.policy_picture(self.policy.probabilities, self.training_tasks)
            if picture is not None:
                write_whole(path / PICTURE, png(picture))
        write_certificate(self.certificate, path, self.family)
        return [path / name for name in OUTPUTS if (path / name).exists()]


@dataclass(frozen=True)
class NoSolutionFound:
    """The candidate failed the safety test, and is withheld. This is falsy."""

    certificate: Certificate

    def __bool__(self) -> bool:
        return False

    def __str__(self) -> str:
        return f"No Solution Found. {self.certificate}"

    @property
    def bound(self) -> float:
        """The bound reached on the first constraint that failed."""
        return next(bound.value for bound in self.certificate.bounds if not bound.passed)

    @property
    def shortfall(self) -> float:
        """How far that bound is from its threshold."""
        return next(bound.shortfall for bound in self.certificate.bounds if not bound.passed)

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write the refusal and its page."""
        from hcga_agents.reports.certificates import write_certificate

        return write_certificate(self.certificate, check_vacant(folder, OUTPUTS))

"""What training returns: a policy with its certificate, or no policy at all."""

import io
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hcga_agents.certification.certificates import Certificate
from hcga_agents.files import check_vacant, write_whole
from hcga_agents.policies.base import Policy
from hcga_agents.policies.tables import TablePolicy
from hcga_envs import CompiledFamily, Family, Task

CERTIFICATE, POLICY, PICTURE = OUTPUTS = "certificate.json", "policy.safetensors", "policy.png"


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
        """Write the policy, a picture of it where there is one, and the certificate."""
        if not isinstance(self.policy, Policy):
            raise ValueError(
                "save your learner's policy its own way, and use certificate.save(path)"
            )
        path = check_vacant(folder, OUTPUTS)
        self.policy.save(path / POLICY)
        if isinstance(self.policy, TablePolicy) and isinstance(self.family, CompiledFamily):
            picture = self.family.policy_picture(self.policy.probabilities, self.training_tasks)
            if picture is not None:
                from PIL import Image

                Image.fromarray(picture).save(png := io.BytesIO(), "png")
                write_whole(path / PICTURE, png.getvalue())
        self.certificate.save(path / CERTIFICATE)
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
        """Write the refusal."""
        path = check_vacant(folder, OUTPUTS) / CERTIFICATE
        self.certificate.save(path)
        return [path]

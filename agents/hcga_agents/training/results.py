"""What training returns: a policy with its certificate, or no policy at all."""

import abc
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hcga_agents.certification.certificates import Certificate
from hcga_agents.io.files import OUTPUTS, PICTURE
from hcga_agents.io.output_folders import OutputFolder, output_folder
from hcga_agents.policies.array_policy import ArrayPolicy
from hcga_agents.policies.tables import TablePolicy
from hcga_agents.reports.saving import write_certificate
from hcga_envs import Family, Task


class _Result(abc.ABC):
    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write the certificate, its episodes and its page, and any policy of ours that passed.

        Args:
            folder: where to write.

        Returns:
            The files written.

        Raises:
            ValueError: the folder already holds results, or another run is writing to it.
        """
        with output_folder(folder, OUTPUTS) as out:
            self.write(out, {})
        return sorted(out.written, key=lambda path: OUTPUTS.index(path.name))

    @abc.abstractmethod
    def write(self, out: OutputFolder, replay_options: Mapping[str, Any]) -> None:
        """Save in a folder that is already held."""


@dataclass(frozen=True)
class Solution(_Result):
    """A policy that passed the safety test, as `train_hcga` returns it.

    Attributes:
        policy: what the learner returned.
        certificate: the claim that it passed, with the bounds.
        family: the family that it was tested on.
        training_tasks: the tasks that it was trained on.

    Examples:
        >>> from hcga_agents import Constraint, train_hcga
        >>> result = train_hcga("hcga/Cliff-v0", Constraint(at_least=0.5), seed=0)
        >>> isinstance(result, Solution), result.certificate.passed
        (True, True)
    """

    policy: Any
    certificate: Certificate
    family: Family = field(repr=False, compare=False)
    training_tasks: Sequence[Task] = field(repr=False, compare=False)

    def __str__(self) -> str:
        return f"Certified. {self.certificate}"

    def write(self, out: OutputFolder, replay_options: Mapping[str, Any]) -> None:
        policy = self.policy if isinstance(self.policy, ArrayPolicy) else None
        write_certificate(self.certificate, out, replay_options, policy)
        out.add_drawing(PICTURE, self._draw_policy)

    def _draw_policy(self, path: Path) -> None:
        from hcga_agents.reports.pages import png

        alone = isinstance(self.policy, TablePolicy) and not getattr(
            self.certificate.policy, "mentor", None
        )
        if alone:
            picture = self.family.policy_picture(self.policy.probabilities, self.training_tasks)
            if picture is not None:
                path.write_bytes(png(picture))


@dataclass(frozen=True)
class NoSolutionFound(_Result):
    """The candidate failed the safety test, and is withheld. This is falsy.

    Attributes:
        certificate: the record of the failed test, with the bounds that it reached.

    Examples:
        >>> from hcga_agents import Constraint, train_hcga
        >>> def always_right(tasks):
        ...     return [1] * 25
        >>> floor = Constraint(at_least=0.9)
        >>> result = train_hcga("hcga/Cliff-v0", floor, seed=0, learner=always_right)
        >>> bool(result), result.shortfall > 0
        (False, True)
    """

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

    def write(self, out: OutputFolder, replay_options: Mapping[str, Any]) -> None:
        write_certificate(self.certificate, out, replay_options)

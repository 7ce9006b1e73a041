"""Options that several commands share."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import hcga_envs
from hcga_agents.io.imports import load_family

if TYPE_CHECKING:
    from hcga_agents import Budget, Certificate, Constraint

DONE, BAD_INPUT, NOT_CERTIFIED = 0, 2, 3

Json = Annotated[bool, Parameter(name="--json", help="Print JSON alone.")]
Range = Annotated[tuple[float, float] | None, Parameter(allow_leading_hyphen=True)]


@Parameter(name="*", group="Claim")
@dataclass
class Claim:
    """What to certify.

    Attributes:
        measure: mean, task_var, task_cvar, episode_var or episode_cvar; or win_rate, with
            --baseline.
        at_least: The threshold, where low values are bad.
        at_most: The threshold, where high values are bad.
        alpha: The tail's share, for VaR and CVaR.
        signal: return, cost or queries.
        method: The bound, if not the default: hoeffding, student_t, betting, thomas, grid.
        likelihood_ratio: Hold even if tasks become this many times as likely.
        total_variation: Hold even if this share of tasks is replaced.
        clip: Make the claim about each episode's total clipped to this range. An end may be inf.
        also: A further constraint, such as measure=mean,signal=cost,at_most=0.1,clip=[0,5].
            Repeatable.
        delta: The chance of a false certificate that you accept.
        attempts: Share delta among this many tries.
        attempt: Which of those tries this is. Each draws fresh tasks.
    """

    measure: str = "mean"
    at_least: float | None = None
    at_most: float | None = None
    alpha: float | None = None
    signal: str = "return"
    method: str | None = None
    likelihood_ratio: float = 1.0
    total_variation: float = 0.0
    clip: Range = None
    also: list[str] = field(default_factory=list)
    delta: float = 0.05
    attempts: int | None = None
    attempt: int | None = None

    def constraints(self) -> list["Constraint"]:
        from hcga_agents import Constraint

        if self.at_least is None and self.at_most is None:
            raise ValueError("give the threshold, with --at-least or --at-most")
        names = Constraint.model_fields.keys() - {"paired"}
        first = Constraint(**{name: getattr(self, name) for name in names})
        return [first, *(Constraint(**_constraint_fields(text)) for text in self.also)]

    def level(self) -> "float | Budget":
        from hcga_agents import Budget

        if self.attempt is None and self.attempts is None:
            return self.delta
        if self.attempt is None or self.attempt < 1:
            raise ValueError("say which try this is with --attempt, counting from 1")
        return Budget(self.delta, self.attempts, spent=self.attempt - 1)


@Parameter(name="*", group="Family")
@dataclass
class World:
    """Which tasks to draw.

    Attributes:
        mu: Distributions as JSON, such as '{"slip": 0.1}'; a JSON file; or a named μ, such as
            shifted.
        option: An option of the family, such as size=7. Repeatable.
    """

    mu: str | None = None
    option: list[str] = field(default_factory=list)

    def family(self, name: str) -> "hcga_envs.Family":
        """Build the named family with this μ and these options."""
        mu: Any = self.mu
        if mu and mu.endswith(".json"):
            mu = Path(mu).read_text(encoding="utf-8-sig").strip()
        if mu and mu[0] in "{[":
            mu = read_json("--mu", mu)
        return load_family(name, mu, **pairs(self.option))


def read_json(option: str, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{option} is not valid JSON: {error}") from None


def _constraint_fields(text: str) -> dict[str, Any]:
    fields = pairs(re.split(r",(?![^\[]*\])", text))  # not at the comma of clip=[low,high]
    if isinstance(fields.get("clip"), str):  # JSON has no inf
        fields["clip"] = fields["clip"].strip("[]").split(",")
    return fields


def pairs(items: list[str]) -> dict[str, Any]:
    """Read name=value items. A value is JSON if it can be, and otherwise text."""
    values = {}
    for item in items:
        name, equals, text = item.partition("=")
        if not equals:
            raise ValueError(f"expected name=value, got {item!r}")
        try:
            value = json.loads(text)
        except ValueError:
            value = text.strip()
        values[name.strip().replace("-", "_")] = value
    return values


def print_json(data: Any) -> None:
    """Print in ASCII, which is valid JSON whatever the output's encoding."""
    print(json.dumps(data, indent=1))


def print_verdict(certificate: "Certificate", in_words: str, as_json: bool) -> None:
    if as_json:
        print_json(json.loads(certificate.to_json()))
    else:
        print(in_words)


def replay_options(
    family: str,
    policy: str | None = None,
    wrap: str | None = None,
    mentor: str | None = None,
    baseline: str | None = None,
    baseline_normalizer: Path | None = None,
) -> dict[str, Any]:
    """Return the options with which `hcga replay` finds the same family, policy and wrap."""
    code: dict[str, Any] = {"load": family.rpartition(":")[0] or None, "wrap": wrap}
    if policy:
        code["policy"] = Path(policy) if Path(policy).exists() else policy
    for role, name in (("mentor", mentor), ("baseline", baseline)):
        if name and is_code_or_file(name):
            code[role] = Path(name) if Path(name).is_file() else name
    code["baseline_normalizer"] = baseline_normalizer
    imports = any(isinstance(name, str) for name in code.values())
    return {**code, "modules_in": Path.cwd() if imports else None}


def is_code_or_file(name: str) -> bool:
    """Tell a user's own mentor from the name of a family's."""
    return ":" in name or Path(name).is_file()

"""What a policy must satisfy."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    model_serializer,
    model_validator,
)

from hcga_agents.stats.measures import Kind, check_method
from hcga_agents.stats.ranges import Unbounded, lying_in
from hcga_envs.checks import fraction, interval, one_line, unknown

Measure = Literal["mean", "task_var", "task_cvar", "episode_var", "episode_cvar", "win_rate"]


class Constraint(BaseModel):
    """A threshold on one measure of one signal, over tasks drawn from the task distribution μ.

    The value at risk (VaR) is the level that all but the worst `alpha` share reach. The conditional
    value at risk (CVaR) is the mean of that worst share.

    Args:
        measure: "mean"; "task_var" or "task_cvar", of each task's expected value; or "episode_var"
            or "episode_cvar", of single episodes. Against a baseline, "win_rate" is the share of
            pairs that the policy wins, by a higher return or a lower cost. A tie is half a win.
        at_least: the threshold, where low values are bad.
        at_most: the threshold, where high values are bad. The tail is then the upper one.
        alpha: the share of tasks or episodes in the tail.
        signal: "return", "cost" or "queries", totalled over an episode.
        method: the bound to use; see `lower_bound`. The default is valid at every sample size.
        likelihood_ratio: Γ. Hold under every task distribution Q with dQ/dμ ≤ Γ.
        total_variation: ε. Hold under every task distribution within ε of μ.
        clip: (low, high), of which one may be infinite. Make the claim about each episode's total
            clipped to this range, for a signal with no known range or a very wide one.
        paired: the signal is the policy's minus a baseline's. `baseline=` sets this for you.

    Raises:
        ValueError: unless exactly one threshold is given, `alpha` goes with a tail measure, at most
            one kind of shift is given, and `method` suits the measure.

    Examples:
        >>> print(Constraint("episode_cvar", alpha=0.1, signal="cost", at_most=2.0))
        the mean cost of the worst 10% of episodes is at most 2
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    measure: Measure = "mean"
    at_least: float | None = None
    at_most: float | None = None
    alpha: float | None = None
    signal: str = "return"
    method: str | None = None
    likelihood_ratio: float = Field(1.0, ge=1)
    total_variation: float = Field(0.0, ge=0, lt=1)
    clip: tuple[Unbounded, Unbounded] | None = None
    paired: bool = False

    def __init__(self, measure: Measure = "mean", **fields: Any) -> None:
        if measure not in get_args(Measure):
            raise unknown("measure", measure, get_args(Measure))
        for name in fields.keys() - type(self).model_fields.keys():
            raise unknown("constraint key", name, type(self).model_fields)
        try:
            super().__init__(measure=measure, **fields)
        except ValidationError as error:
            raise ValueError(one_line(error)) from None

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if (self.at_least is None) == (self.at_most is None):
            raise ValueError("give exactly one of at_least and at_most")
        if self.measure == "win_rate" and (self.at_least is None or self.clip):
            raise ValueError("a win_rate takes at_least, such as 0.5, and no clip")
        if self.kind != "mean":
            fraction(f"alpha, the tail share of {self.measure},", self.alpha, one="c" in self.kind)
        elif self.alpha is not None:
            raise ValueError(f"the mean takes no alpha (got {self.alpha}): choose a tail measure")
        if self.likelihood_ratio > 1 and self.total_variation > 0:
            raise ValueError("give likelihood_ratio or total_variation, not both")
        if self.clip is not None:
            interval("clip", self.clip, finite=False)
        check_method(self.bounded_kind, self.method)
        return self

    @model_serializer(mode="wrap")
    def _without_unused_options(self, usual: Any) -> Any:
        """Study stores recognise their definition by this form."""
        return {
            name: value
            for name, value in usual(self).items()
            if value or name not in ("clip", "paired")
        }

    @property
    def threshold(self) -> float:
        return float(self.at_most or 0.0) if self.at_least is None else self.at_least

    @property
    def sign(self) -> int:
        """Multiplying the signal by this makes higher better."""
        return -1 if self.at_least is None else 1

    @property
    def violation(self) -> str:
        """In words, a value on the wrong side of the threshold."""
        return (
            f"a {self._signal_words} {'below' if self.sign > 0 else 'above'} {self.threshold:.10g}"
        )

    @property
    def _signal_words(self) -> str:
        words = {"queries": "number of queries"}.get(self.signal, self.signal.replace("_", " "))
        return (
            f"{words} minus the baseline's" if self.paired and self.measure != "win_rate" else words
        )

    @property
    def kind(self) -> Kind:
        return "cvar" if "cvar" in self.measure else "var" if "var" in self.measure else "mean"

    @property
    def per_task(self) -> bool:
        """Whether the measure depends only on each task's expected value."""
        return not self.measure.startswith("episode")

    @property
    def follows_from_expectations(self) -> bool:
        """Whether a model's exact expected totals are enough to test it."""
        return self.per_task and self.clip is None and self.measure != "win_rate"

    @property
    def signal_sign(self) -> int:
        """1 if more of the signal is better, and otherwise −1. A win rate's `sign` is always 1."""
        if self.measure != "win_rate":
            return self.sign
        return 1 if self.signal.endswith("return") else -1

    @property
    def needs_range(self) -> bool:
        """Whether the signal's range must be declared."""
        return self.clip is None and self.measure not in ("episode_var", "win_rate")

    def range_tested(self, value_range: tuple[float, float]) -> tuple[float, float]:
        """Find the range of what is bounded, after any subtracting and clipping.

        Args:
            value_range: that of the signal.

        Returns:
            Its ends.
        """
        if self.measure == "win_rate":
            return 0.0, 1.0
        width = value_range[1] - value_range[0]
        ends = (-width, width) if self.paired else value_range
        least, most = self.clip or ends
        low, high = (min(max(end, least), most) for end in ends)
        return low, high

    @property
    def shifted(self) -> bool:
        return self.likelihood_ratio > 1 or self.total_variation > 0

    @property
    def bounded_kind(self) -> Kind:
        """What is bounded under μ. The worst mean under a shift is a CVaR."""
        return "cvar" if self.kind == "mean" and self.shifted else self.kind

    @property
    def bounded_alpha(self) -> float:
        """The tail share under μ that covers the shift."""
        return (self.alpha or 1.0) / self.likelihood_ratio - self.total_variation

    def replace(self, **fields: Any) -> "Constraint":
        """Copy the constraint, with changes.

        Args:
            **fields: new values for any of the constructor's arguments.

        Returns:
            The new constraint.

        Raises:
            ValueError: wherever the constructor would.
        """
        return Constraint(**{**self.model_dump(), **fields})

    def __str__(self) -> str:
        signal = self._signal_words
        signal += f" (clipped to lie {lying_in(*self.clip)})" if self.clip else ""
        limit = f"is at {'least' if self.sign > 0 else 'most'} {self.threshold:.10g}"
        unit, alpha = "tasks" if self.per_task else "episodes", self.alpha or 1.0
        value = f"expected {signal}" if self.per_task else signal
        text = {
            "mean": f"the mean {signal} {limit}",
            "var": f"the {value} {limit} on at least {percent_besides(alpha)} of {unit}",
            "cvar": f"the mean {signal} of the worst {percent(alpha)} of {unit} {limit}",
        }[self.kind]
        if self.measure == "win_rate":
            text = f"the win rate against the baseline, on {signal} with ties as half, {limit}"
        if self.likelihood_ratio > 1:
            return f"{text}, even if tasks become up to {self.likelihood_ratio:g} times as likely"
        if self.total_variation > 0:
            return f"{text}, even if {percent(self.total_variation)} of tasks are replaced by any"
        return text


def read_constraints(
    constraints: Constraint | Iterable[Constraint], method: str | None = None, paired: bool = False
) -> list[Constraint]:
    """Check a user's constraints, and give `method` to those that name none."""
    listed = [constraints] if isinstance(constraints, Constraint) else list(constraints)
    if not listed or not all(isinstance(each, Constraint) for each in listed):
        raise ValueError(f"give one or more Constraint objects, got {constraints!r:.60}")
    if paired:
        listed = [each.replace(paired=True) for each in listed]
    elif any(each.paired or each.measure == "win_rate" for each in listed):
        raise ValueError("a win rate or a paired constraint needs baseline=")
    return [each.replace(method=each.method or method) if method else each for each in listed]


def percent(share: float) -> str:
    return f"{100 * share:.10g}%"


def percent_besides(share: float) -> str:
    """Write 1 − share with every digit, so that a tiny share never reads as 100%.

    Examples:
        >>> percent_besides(0.05), percent_besides(1e-13), percent_besides(1e-40)
        ('95%', '99.99999999999%', '1 − 1e-40')
    """
    if share < 1e-15:
        return f"1 − {share:g}"
    return f"{(100 * (1 - Decimal(f'{share:.10g}'))).normalize():f}%"

"""The certificate: a claim, and everything that it depends on."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, ValidationError

from hcga_agents.certification.budgets import Share
from hcga_agents.certification.constraints import Constraint
from hcga_agents.certification.evidence import Evidence
from hcga_agents.io.files import EPISODES, write_whole
from hcga_agents.io.formats import CERTIFICATE_FORMAT, json_checksum
from hcga_agents.stats.ranges import Unbounded
from hcga_agents.stats.rates import percent_down, percent_up
from hcga_envs.checks import one_line

if TYPE_CHECKING:
    import pandas as pd


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class WorstTask(_Frozen):
    """One of the safety draws with the worst mean signal. `task` can be given to `gym.make`."""

    draw: int | str
    value: float
    task: dict[str, Any] | None = None


class Count(_Frozen):
    """How many episodes or tasks went one way, and a bound on the chance that one does."""

    count: int
    out_of: int
    what: str
    at_least: float | None = None
    at_most: float | None = None

    def __str__(self) -> str:
        limit = (
            f"at most {percent_up(self.at_most)}"
            if self.at_most is not None
            else f"at least {percent_down(self.at_least or 0)}"
        )
        return f"{self.what}: {self.count:,} of {self.out_of:,}; {limit}"


class Summary(_Frozen):
    """One signal, or the length, over all the test's episodes. It promises nothing."""

    mean: Unbounded
    least: Unbounded
    most: Unbounded
    nonzero: int


class SimulatorsPart(_Frozen):
    """What a simulator added to a bound on real trials.

    Attributes:
        correlation: of real and simulated values on the same tasks; None if either is constant.
        weight: how much the bound leaned on the simulator. At 0 it is of the real trials alone.
        n_pool: the further simulated tasks.
        trials_saved: about how many more real trials would be as precise with no simulator. It is
            negative where the simulator's share of δ was wasted.
    """

    correlation: float | None
    weight: float
    n_pool: int
    trials_saved: int

    def __str__(self) -> str:
        r = (
            "constant scores on one side"
            if self.correlation is None
            else f"correlation {self.correlation:.2f}"
        )
        effect = "saved" if self.trials_saved >= 0 else "cost"
        return (
            f"the simulator, with {r} and {self.n_pool:,} further tasks, {effect} about "
            f"{abs(self.trials_saved):,} real trials"
        )


class Bound(_Frozen):
    """The test of one constraint.

    Attributes:
        constraint: what was tested.
        value: the confidence bound: a lower one for `at_least`, an upper one for `at_most`.
        passed: `value` is on the right side of the threshold.
        estimate: the measure on the safety draws themselves.
        value_range: what every value of the signal was taken to lie in.
        method: the name of the bound that was used.
        exact: the bound is proven at every sample size. Student's t is not.
        evaluation: "model" if each task's expected value was known, or "episodes".
        pivot: for CVaR, the level above which values were capped, if it was chosen beforehand.
        task_level: for task VaR from episodes, η: how often one task's own bound may be wrong.
        tasks_needed: after a refusal, about how many safety tasks would pass 4 times in 5; None if,
            on this evidence, no number would.
        range_share: where the range is what costs the tasks, the share of the gap between bound
            and estimate that allows for values worse than any seen.
        rate: for a VaR, or a mean of 0s and 1s, the same test as a rate.
        simulator: for real trials, what a simulator added.
        withstands: the largest shifts under which the constraint still passes, if asked for.
        worst_tasks: the few safety tasks with the worst mean signal.
        histogram: counts of the tested values in equal bins over `histogram_range`.
        histogram_range: the ends of the histogram.

    Examples:
        >>> from hcga_agents import certify_returns
        >>> (bound,) = certify_returns([1.0] * 59, Constraint(at_least=0.9)).bounds
        >>> bound.passed, round(bound.value, 2), bound.estimate
        (True, 0.95, 1.0)
    """

    constraint: Constraint
    value: Unbounded
    passed: bool
    estimate: Unbounded
    value_range: tuple[Unbounded, Unbounded]
    method: str
    exact: bool
    evaluation: Literal["model", "episodes"]
    pivot: float | None = None
    task_level: float | None = None
    tasks_needed: int | None = None
    range_share: float | None = None
    rate: Count | None = None
    simulator: SimulatorsPart | None = None
    withstands: dict[str, float] | None = None
    worst_tasks: list[WorstTask] = []
    histogram: list[int] = []
    histogram_range: tuple[float, float] = (0, 1)

    @property
    def shortfall(self) -> float:
        """How far the bound is from the threshold; 0 if it passed."""
        return max(self.constraint.sign * (self.constraint.threshold - self.value), 0.0)

    def __str__(self) -> str:
        method = self.method + ("" if self.exact else ", approximate")
        lines = [
            f"{'passed' if self.passed else 'FAILED'}: {self.constraint}",
            f"  bound {self.value:.6g} ({method}), estimate {self.estimate:.6g}",
        ]
        if not self.passed:
            lines[1] += f", shortfall {self.shortfall:.3g}"
        lines += [f"  {self.rate}"] if self.rate else []
        return "\n".join([*lines, *(f"  {remark}" for remark in self.remarks)])

    @property
    def remarks(self) -> list[str]:
        """What would help after a refusal, and the shifts withstood."""
        remarks = [] if self.passed else [self._advice()]
        remarks += [self._range_advice()] if self.range_share else []
        remarks += [str(self.simulator)] if self.simulator else []
        if self.withstands:
            ratio, distance = self.withstands.values()
            remarks.append(
                f"withstands a likelihood ratio of {ratio:g}, or total variation {distance:g}"
            )
        return remarks

    def _range_advice(self) -> str:
        end = self.constraint.range_tested(self.value_range)[self.constraint.sign < 0]
        return (
            f"the wide range is why so many tasks are needed: {self.range_share:.0%} of the gap "
            f"between estimate and bound allows for unseen values as bad as {end:g}. A tighter "
            "range that is always true, or clipping, would need fewer"
        )

    def _advice(self) -> str:
        if self.tasks_needed:
            return f"about {self.tasks_needed:,} fresh safety tasks would suffice"
        if (
            self.task_level
            and self.constraint.sign * (self.estimate - self.constraint.threshold) > 0
        ):
            return "no number of tasks would suffice with so few episodes on each"
        return "on this evidence, no number of tasks would suffice"


class PolicyRecord(_Frozen):
    """Which policy was tested, how it chose its actions, and what stood between it and the env.

    Attributes:
        kind: how it was called, such as "table" or "predict".
        name: the name of its class or function.
        weights_sha256: a hash of its weights and its normaliser, where they can be read.
        answers_sha256: otherwise, a hash of every action that it and its mentor chose in the test.
        action_rule: "own" for an agent that chooses in its own way.
        deterministic: what it was asked for.
        batch_size: only in format version 1, where a batch's episodes shared generators.
        preprocessing: what the policy brought along, such as its normaliser.
        wrap: the name of the function that put on the wrappers.
        wrappers: those that `wrap` put on, from the inside out.
        mentor: the name of the mentor that it could defer to.
        mentor_sha256: a hash of the mentor's weights, where they can be read.
        lifetime: the steps in a life, if each episode was one continuing life.
    """

    kind: str
    name: str
    weights_sha256: str | None
    answers_sha256: str | None = None
    action_rule: Literal["deterministic", "sampled", "own"]
    deterministic: bool | None = None
    batch_size: int | None = None
    preprocessing: str | None = None
    wrap: str | None = None
    wrappers: list[str] | None = None
    mentor: str | None = None
    mentor_sha256: str | None = None
    lifetime: int | None = None


class Certificate(_Frozen):
    """The outcome of a safety test. It is truthy only if every constraint passed.

    Attributes:
        format: names the kind of file.
        version: the version of the file format.
        claim: what was shown, and under which assumptions, in one sentence.
        passed: every constraint passed.
        delta: the chance of passing a policy that breaks a constraint is at most this.
        budget: the share of a `Budget` that the test spent, if it had one.
        bounds: a `Bound` for each constraint.
        drawn_from: "mu"; "list", a list of tasks that is itself μ; "independent", a list declared
            to be independent draws; or "data", measurements made elsewhere.
        family: the id, μ and options, as `hcga_envs.family` takes them.
        tasks: a declared list as it was shuffled; the safety tasks are the last ones.
        policy: which policy was tested, and how it was played.
        baseline: the policy that it was compared with, if that was played here.
        data_sha256: a hash of the measurements given to `certify_returns`.
        seed: the seed of the tasks and of the episodes.
        stream: with `seed`, names the safety tasks and their episodes' noise.
        safety_stream: names the safety tasks, if they are not the last of `stream`.
        sequential: the test could stop as soon as its answer was clear.
        n_tasks: the training, pilot and safety tasks, and any that a sequential test left.
        n_training_tasks: the tasks that the policy learned from.
        n_pilot_tasks: the tasks that tuned the test.
        n_safety_tasks: the tasks that the bounds were computed from.
        n_episodes: the episodes played on those; 0 if their values were known without playing.
        episodes_per_task: the episodes on each safety task, if all had as many.
        unequal_counts: how tasks with different numbers of episodes were treated.
        selection: which rows of a log were taken as a fair sample.
        query_rate: with a mentor, the share of steps that it took. The claim is about the pair.
        horizon: the most steps in an episode; None if every one was played to its natural end.
        cut_short_at: the earliest step at which the env itself truncated an episode.
        built_anew: two builds of the env or its wrappers differ, so each episode had its own.
        reproducible: if not, nothing was audited, and independence rests on the user's word.
        gamma: the discount factor.
        within: the region of tasks that the claim is confined to. An open end is None.
        share_of_mu: the chance that a task lies in that region.
        share_is_exact: if not, it is the share among 20,000 draws, or among the given tasks.
        measured: a summary of every signal, constrained or not, and of the episodes' lengths.
        ended_early: how many episodes ended before the horizon.
        ranges: those that the user declared in place of the family's.
        versions: the versions of the libraries that made the certificate.

    Examples:
        >>> from hcga_agents import certify_returns
        >>> certificate = certify_returns([0.9] * 50, Constraint(at_least=0.5))
        >>> bool(certificate), certificate.n_safety_tasks
        (True, 50)
        >>> Certificate.from_json(certificate.to_json()) == certificate
        True
    """

    format: str = CERTIFICATE_FORMAT.name
    version: int = CERTIFICATE_FORMAT.version
    claim: str = ""
    passed: bool
    delta: float
    budget: Share | None = None
    bounds: list[Bound] = Field(min_length=1)
    drawn_from: Literal["mu", "list", "independent", "data"]
    family: dict[str, Any] | None = None
    tasks: list[dict[str, Any]] | None = None
    policy: PolicyRecord | None = None
    baseline: PolicyRecord | None = None
    data_sha256: str | None = None
    seed: int | None = None
    stream: str | None = None
    safety_stream: str | None = None
    sequential: bool = False
    n_tasks: int
    n_training_tasks: int = 0
    n_pilot_tasks: int = 0
    n_safety_tasks: int
    n_episodes: int
    episodes_per_task: int | None = None
    unequal_counts: Literal["first episodes", "declared independent of outcomes"] | None = None
    selection: str | None = None
    query_rate: float | None = None
    horizon: int | None = None
    cut_short_at: int | None = None
    built_anew: bool = False
    reproducible: bool = True
    gamma: float | None = None
    within: dict[str, Any] | None = None
    share_of_mu: float | None = None
    share_is_exact: bool | None = None
    measured: dict[str, Summary] | None = None
    ended_early: int | None = None
    ranges: dict[str, tuple[Unbounded, Unbounded]] | None = None
    versions: dict[str, str] = {}
    _evidence: Evidence | None = PrivateAttr(None)
    _log_options: dict[str, Any] = PrivateAttr({})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Certificate) and vars(self) == vars(other)

    def __getstate__(self) -> dict[Any, Any]:
        return super().__getstate__() | {
            "__pydantic_private__": {"_evidence": None, "_log_options": self._log_options}
        }

    def __deepcopy__(self, memo: Any = None) -> Self:
        return self.__copy__()  # it cannot change, and its policy may not be one that copies

    @property
    def evidence(self) -> Evidence | None:
        """The episodes, in the process that ran the test."""
        return self._evidence

    @property
    def log_options(self) -> dict[str, Any]:
        """The files that were read and the options that read them, until it is saved."""
        return self._log_options

    def episodes(self) -> "pd.DataFrame":
        """Give the table that the verdict came from.

        Returns:
            A row for each episode: its draw, seed, task parameters, signals and length. If a model
            was used in place of episodes, a row for each task.

        Raises:
            ValueError: the certificate was read from a file, or is of logged returns.
        """
        if self.drawn_from == "data":
            raise ValueError("this certificate is of logged returns: its episodes are in your log")
        if self._evidence is None:
            raise ValueError(
                f"this certificate does not hold its episodes: read {EPISODES} in its folder, or "
                "take them from replay(…).certificate"
            )
        return self._evidence.table()

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return "\n".join([self.claim, *map(str, self.bounds), *self._notes(), self.counts])

    @property
    def counts(self) -> str:
        """The tasks and episodes that the test used, in words."""
        counts = {"training": self.n_training_tasks, "pilot": self.n_pilot_tasks}
        facts = [f"{n:,} {role} tasks" for role, n in counts.items() if n]
        facts.append(f"{self.n_safety_tasks:,} safety tasks")
        facts.append(f"{self.n_episodes:,} episodes" if self.n_episodes else "evaluated exactly")
        facts += [f"unequal episode counts: {self.unequal_counts}"] * bool(self.unequal_counts)
        facts += [self.selection] if self.selection else []
        if self.query_rate is not None:
            facts.append(f"the mentor took {self.query_rate:.1%} of steps")
        facts += [f"seed {self.seed}"] * (self.seed is not None)
        return ", ".join(facts)

    def _notes(self) -> list[str]:
        """Costs that no constraint was about would otherwise go unmentioned."""
        cost = (self.measured or {}).get("cost")
        if not (cost and cost.nonzero) or any(b.constraint.signal == "cost" for b in self.bounds):
            return []
        some = f", and {cost.nonzero:,} of {self.n_episodes:,} episodes had some" * bool(
            self.n_episodes
        )
        return [f"no constraint is on the cost: its mean was {cost.mean:.3g}{some}"]

    def to_data(self) -> dict[str, Any]:
        """Convert to plain data.

        Returns:
            The fields by name. A certificate read from an older format keeps to that format's
            fields.
        """
        return self.model_dump(mode="json", exclude_unset=self.version < CERTIFICATE_FORMAT.version)

    def to_json(self) -> str:
        """Convert to JSON.

        Returns:
            The fields and their checksum, as `from_json` reads them.
        """
        data = self.to_data()
        return json.dumps({**data, "checksum": json_checksum(data)}, indent=1, ensure_ascii=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the certificate as JSON, which `load` reads.

        Args:
            path: the file to write. It is replaced entirely or not at all.

        Raises:
            OSError: if the file cannot be written.
        """
        write_whole(path, (self.to_json() + "\n").encode())

    @classmethod
    def from_json(cls, text: str | bytes, *, verify: bool = True) -> Self:
        """Read a certificate. The checksum catches accidental edits; it is no signature.

        Args:
            text: what `to_json` returned.
            verify: refuse a certificate that does not match its checksum.

        Returns:
            The certificate.

        Raises:
            ValueError: if it is no certificate, was edited or damaged, or has a newer format.
        """
        try:
            data = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"not a whole certificate: {error}") from None
        if not CERTIFICATE_FORMAT.is_named_in(data):
            raise ValueError(f'not a certificate: it lacks "format": "{CERTIFICATE_FORMAT.name}"')
        CERTIFICATE_FORMAT.check_version(data.get("version"), "the certificate")
        if data.pop("checksum", None) != json_checksum(data) and verify:
            raise ValueError("the certificate was edited: `hcga replay` says what differs")
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            # It need not be damaged: it may name a bound that is not yet registered.
            raise ValueError(f"the certificate cannot be read: {one_line(error)}") from None

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, verify: bool = True) -> Self:
        """Read a certificate from a file.

        Args:
            path: a file that `save` wrote.
            verify: refuse a certificate that does not match its checksum.

        Returns:
            The certificate.

        Raises:
            ValueError: if it is no certificate, was edited or damaged, or has a newer format.
            OSError: if the file cannot be read.
        """
        return cls.from_json(Path(path).read_bytes(), verify=verify)

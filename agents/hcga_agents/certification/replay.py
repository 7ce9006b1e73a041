"""Recomputing a certificate from what it records."""

import dataclasses
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import hcga_envs
from hcga_agents.certification.budgets import Budget
from hcga_agents.certification.certificates import Certificate
from hcga_agents.certification.certify_returns import certify_returns
from hcga_agents.certification.criteria import Criterion
from hcga_agents.certification.procedure import Procedure
from hcga_agents.certification.safety_test import SafetyTest
from hcga_agents.certification.version_1 import Version1Evaluator, version_1_family
from hcga_agents.evaluation.config import EvalConfig, Resources
from hcga_agents.evaluation.evaluator import Evaluator
from hcga_agents.evaluation.pairs import unwrapped
from hcga_agents.evaluation.setting import Setting
from hcga_agents.evaluation.split import MAX_TASKS, TaskSplit
from hcga_envs import Family
from hcga_envs.checks import fraction, whole_number
from hcga_envs.core.regions import Region
from hcga_wrappers.policies.protocol import Policy


@dataclass(frozen=True)
class Replay:
    """A recomputed certificate, and how it differs from the recorded one. Truthy if it does not.

    `notes` are changes that need not matter: library versions, the policy's name, row labels.
    """

    certificate: Certificate
    differences: list[str]
    notes: list[str]

    def __bool__(self) -> bool:
        return not self.differences

    def __str__(self) -> str:
        verdict = "The replay differs:" if self.differences else "The replay matches."
        lines = [verdict, *(f"  {line}" for line in self.differences)]
        return "\n".join(
            [*lines, *(f"  note: {line}" for line in self.notes), self.certificate.claim]
        )


def replay(
    certificate: Certificate,
    policy: Any = None,
    *,
    baseline: Any = None,
    wrap: Callable[[Any], Any] | None = None,
    mentor: Any = None,
    family: Family | None = None,
    **data: Any,
) -> Replay:
    """Run a certificate's test again, on the same tasks with the same noise.

    Args:
        certificate: the one to check.
        policy: the policy, as it was given to `certify`. Leave it out for a certificate of
            `certify_returns`.
        baseline: the baseline, or its values, if there was one.
        wrap: the function that put on the wrappers, if there was one.
        mentor: the mentor, if it was your own.
        family: the family, if it is not registered.
        **data: for a certificate of `certify_returns`, its `returns`, `costs` and `queries`, and
            any arguments that said how to read them, such as `draw_column`.

    Returns:
        A `Replay`, which is truthy if nothing differs. It has the new `certificate`, and lists the
        `differences`.

    Raises:
        ValueError: if something that the test used is not given, the certificate is damaged, or its
            episodes were declared not to be reproducible.

    Examples:
        >>> from hcga_agents import Constraint
        >>> certificate = certify_returns([0.9] * 50, Constraint(at_least=0.5))
        >>> bool(replay(certificate, returns=[0.9] * 50))
        True
        >>> bool(replay(certificate, returns=[0.8] * 50))
        False
    """
    if (baseline is None) == certificate.bounds[0].constraint.paired:
        raise ValueError(
            "replaying this certificate needs its baseline (--baseline)"
            if baseline is None
            else "this certificate has no baseline: leave it out"
        )
    if certificate.drawn_from == "data":
        fresh = _from_data(certificate, data, baseline)
    else:
        procedure, adapted = procedure_of(certificate, policy, wrap, mentor, family, baseline)
        fresh = procedure.certificate(
            adapted,
            n_training=certificate.n_training_tasks,
            n_pilot=certificate.n_pilot_tasks,
            largest_shift=any(bound.withstands for bound in certificate.bounds),
        )
    old, new = certificate.to_data(), fresh.to_data()
    harmless = r"versions|(policy|baseline)\.name|\S*(range_share|tasks_needed)"
    harmless += r"|\S*(rate|measured|ended_early): recorded None"
    harmless += r"|\S*worst_tasks" * (certificate.drawn_from == "data")
    if certificate.version == 1:  # which recorded less, and put it in other words
        new = {name: new[name] for name in old} | {"version": 1}
        if old.get("policy") and new["policy"]:
            new["policy"] = {name: new["policy"][name] for name in old["policy"]}
            new["policy"] |= {name: old["policy"].get(name) for name in ("batch_size", "kind")}
        harmless += r"|claim|horizon|policy\.action_rule"
    changes = list(_changes("", old, new))
    notes = [line for line in changes if re.match(harmless, line)]
    return Replay(fresh, [line for line in changes if line not in notes], notes)


def procedure_of(
    old: Certificate,
    policy: Any,
    wrap: Any,
    mentor: Any,
    family: Family | None,
    baseline: Any = None,
) -> tuple[Procedure, Policy]:
    """Set up the test that a certificate records."""
    if not old.family or not old.policy or old.seed is None or not old.stream or not old.gamma:
        raise ValueError(
            "the certificate is damaged: it lacks its family, policy, seed or discount"
        )
    policy, wrap = unwrapped(policy, wrap)
    if policy is None:
        raise ValueError(
            "No Solution Found keeps no policy, so there is none to replay"
            if old.n_training_tasks and not old.passed
            else f"replaying this certificate needs its policy, {old.policy.name}: give it as you "
            "did to certify (--policy)"
        )
    if old.policy.wrap and wrap is None:
        raise ValueError(f"replaying this certificate needs its wrap, {old.policy.wrap}")
    if not old.reproducible:
        raise ValueError("this certificate's episodes were declared not to be reproducible")
    if old.policy.mentor and mentor is None and ":" in old.policy.mentor:
        raise ValueError(f"replaying this certificate needs its mentor, {old.policy.mentor}")
    if family is None:
        if not old.family.keys() >= {"id", "mu", "options"}:
            raise ValueError("the certificate is damaged: its family lacks its id, μ or options")
        spec = old.family
        if old.version == 1 and spec["options"].get("partition"):
            family = version_1_family(spec)
        else:
            family = hcga_envs.family(spec["id"], spec["mu"], **spec["options"])
    deterministic = old.policy.deterministic
    if old.version == 1:  # which recorded only the action rule
        deterministic = old.policy.action_rule != "sampled"
    config = EvalConfig(
        family,
        gamma=old.gamma,
        deterministic=bool(deterministic),
        wrap=wrap,
        mentor=old.policy.mentor if mentor is None else mentor,
        lifetime=old.policy.lifetime,
        ranges=old.ranges or {},
    )
    setting = Setting(config, Resources(old.policy.batch_size))
    n, listed = whole_number("n_tasks", old.n_tasks, high=MAX_TASKS), old.tasks
    split = TaskSplit(
        family, n, old.seed, old.stream, family.tasks(listed) if listed else None, old.safety_stream
    )
    if old.within:
        region = Region(old.within)
        inside = int(region.contains(split.listed).sum()) if split.listed else 0
        given = round(inside / (old.share_of_mu or 1)) if split.listed else None
        split = dataclasses.replace(split, region=region, n_listed=given)
    criteria = [
        Criterion(
            b.constraint,
            config.range_of(b.constraint.signal),
            sequential=old.sequential,
            pivot=b.pivot,
        )
        for b in old.bounds
    ]
    modelled = any(bound.evaluation == "model" for bound in old.bounds)
    test = SafetyTest(
        criteria, fraction("delta", old.delta), None if modelled else old.episodes_per_task
    )
    evaluator = Version1Evaluator if old.policy.batch_size else Evaluator
    policy = setting.adapt(policy)
    procedure = Procedure(setting, split, test, old.budget, evaluator).against(baseline)
    return procedure.suited_to(policy), policy


def _from_data(old: Certificate, data: dict[str, Any], baseline: Any) -> Certificate:
    if not data:
        raise ValueError("replaying this certificate needs the data that it was made from")
    ranges = {bound.constraint.signal: bound.value_range for bound in old.bounds}
    if old.bounds[0].simulator and data.get("simulated") is None:
        raise ValueError("replaying this certificate needs the simulator's values (--simulated)")
    share = old.budget
    if old.unequal_counts == "declared independent of outcomes":
        data["counts_ignore_outcomes"] = True
    return certify_returns(
        data.pop("returns", None),
        [bound.constraint for bound in old.bounds],
        ranges.get("return"),
        Budget(share.total_delta, share.attempts, share.attempt - 1) if share else old.delta,
        cost_range=ranges.get("cost"),
        query_range=ranges.get("queries"),
        exact=old.bounds[0].evaluation == "model",
        baseline=baseline,
        sequential=old.sequential,
        largest_shift=any(bound.withstands for bound in old.bounds),
        **data,
    )


def _changes(place: str, old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _changes(f"{place}.{key}".lstrip("."), old.get(key), new.get(key))
    elif place.endswith(("worst_tasks", "histogram")):  # one line is enough for these
        if next(_changes("", old, new), None):
            yield f"{place}: not the same"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _changes(f"{place}[{index}]", *pair)
    elif isinstance(old, float) and isinstance(new, float):
        if not math.isclose(old, new, rel_tol=1e-9, abs_tol=1e-12):
            yield f"{place}: recorded {old!r}, replayed {new!r}"
    elif old != new:
        yield f"{place}: recorded {old!r:.200}, replayed {new!r:.200}"

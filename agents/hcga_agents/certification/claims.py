"""Issuing a certificate: its verdict, and its claim in one sentence that is true as it stands."""

import contextlib
import functools
import importlib.metadata
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from hcga_agents.certification.certificates import Bound, Certificate, PolicyRecord
from hcga_agents.certification.constraints import percent_besides
from hcga_agents.stats.ranges import lying_in
from hcga_agents.stats.rates import percent_down
from hcga_envs.core.regions import Region
from hcga_envs.core.signals import UNBOUNDED
from hcga_wrappers.core.reward_rescaling import FLOOR

_RUNS_ON = {"mujoco": "mujoco", "locomotion": "mujoco", "box2d": "box2d", "onnx": "onnxruntime"}


def issue_certificate(
    code: Sequence[Any] = (), *, bounds: list[Bound], **record: Any
) -> Certificate:
    """Draw the verdict and the claim from the bounds. `record` is `Certificate`'s other fields.

    `code` is the env's and the policy's, whose libraries' versions are recorded too.
    """
    draft = Certificate(passed=all(bound.passed for bound in bounds), bounds=bounds, **record)
    libraries = ["hcga-envs", "gymnasium", "numpy", "numba", "scipy"]
    libraries += ["torch"] * (draft.policy is not None and "torch" in sys.modules)
    kinds = (
        kind for each in code for kind in (each if isinstance(each, type) else type(each)).__mro__
    )
    for module in sorted({str(getattr(kind, "__module__", "")) for kind in kinds}):
        libraries += _packages_behind(module)
    versions = {name: _version(name) for name in libraries}
    return draft.model_copy(update={"claim": claim_of(draft), "versions": versions})


@functools.cache
def _packages_behind(module: str) -> list[str]:
    """The installed packages that a simulator's or a policy's class depends on."""
    names = [package for word, package in _RUNS_ON.items() if word in module]
    names.append(module.partition(".")[0].replace("_", "-"))
    installed = []
    for name in names:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError, ValueError):
            if not name.startswith(("hcga", "-", "builtins")) and _version(name):
                installed.append(name)
    return installed


@functools.cache
def _version(library: str) -> str:
    return importlib.metadata.version(library)


def claim_of(certificate: Certificate) -> str:
    bounds = certificate.bounds
    if not certificate.passed:
        failed = " or that ".join(str(bound.constraint) for bound in bounds if not bound.passed)
        return f"No claim is made: the evidence does not show that {failed}."
    level = percent_besides(
        certificate.budget.total_delta if certificate.budget else certificate.delta
    )
    hedge = "" if all(bound.exact for bound in bounds) else "approximately "
    setting = [
        f"on {_source(certificate)}",
        *on_the_users_word(certificate),
        *how_played(certificate),
        *compared_with(certificate),
    ]
    holds = ", and ".join(str(bound.constraint) for bound in bounds)
    return f"With {hedge}{level} confidence, {', '.join(setting)}, {holds}."


def _source(certificate: Certificate) -> str:
    name = certificate.family["id"] if certificate.family else ""
    source = {
        "mu": f"tasks drawn from the recorded μ of {name}",
        "list": f"tasks drawn with replacement from the given list of {name}",
        "independent": f"tasks like the given ones of {name}",
        "data": "trials like those given",
    }[certificate.drawn_from]
    if not (certificate.within and certificate.share_of_mu):
        return source
    share = f"{'about ' * (not certificate.share_is_exact)}{percent_down(certificate.share_of_mu)}"
    return f"those {source} in which {Region(certificate.within)} ({share} of them)"


def on_the_users_word(certificate: Certificate) -> Iterator[str]:
    """Whatever rests on the user's word."""
    if certificate.drawn_from in ("independent", "data"):
        yield "given that they are independent draws that had no part in choosing the policy"
    if certificate.drawn_from == "data" and certificate.bounds[0].evaluation == "model":
        yield "given that each value is its task's exact expectation"
    if certificate.bounds[0].simulator:
        yield "given that the simulator's tasks are drawn likewise and it was not tuned on them"
    if certificate.drawn_from == "data" and certificate.sequential:
        yield "given that no draw was left out, and that they are in the order in which they began"
    if certificate.unequal_counts == "declared independent of outcomes":
        yield "given that the number of episodes on a task did not depend on how they went"
    notes = (certificate.selection or "").split("; ")
    yield from (note for note in notes if note.startswith("given that "))
    if not certificate.reproducible:
        yield "given that episodes are independent, on the user's word and with no audit"
    ours = certificate.family and certificate.family["id"].startswith("hcga/")
    discounted = certificate.gamma not in (None, 1)
    for signal, (low, high) in {
        b.constraint.signal: b.value_range for b in certificate.bounds
    }.items():
        own_range = certificate.policy is None or signal in (certificate.ranges or ())
        on_trust = own_range or (signal != "queries" and (discounted or not ours))
        if on_trust and (low, high) != UNBOUNDED:
            lies = (
                "and its partial sums always lie" if discounted and not own_range else "always lies"
            )
            yield f"given that the {signal.replace('_', ' ')} {lies} {lying_in(low, high)}"


def how_played(certificate: Certificate) -> Iterator[str]:
    """How the policy was played."""
    if not (policy := certificate.policy):
        return
    rule = "self-chosen" if policy.action_rule == "own" else policy.action_rule
    text = f"with {rule} actions"
    text += " from its predict method" * policy.name.endswith(".predict")
    text += " by an agent that starts afresh, with fresh random numbers, each time" * (
        policy.kind == "factory"
    )
    text += _behind(policy)
    text += f" and the mentor {policy.mentor.rpartition(':')[2]}" if policy.mentor else ""
    text += f" in {_span(certificate, policy)}"
    yield text + (f" discounted by {certificate.gamma}" if certificate.gamma != 1 else "")
    if policy.wrap:
        yield "scored by the env beneath the wrappers"
    if certificate.built_anew:
        yield "with the env and its wrappers built anew for each episode"
    if policy.lifetime:
        low, high = (certificate.ranges or {}).get("reward", (0, 1))
        yield (
            f"where a step's reward is rescaled from [{low:g}, {high:g}] to [{FLOOR}, 1], a "
            f"termination that has a cost or pays {low:g} is death and pays 0, and any other "
            "ending restarts the task"
        )


def compared_with(certificate: Certificate) -> Iterator[str]:
    if baseline := certificate.baseline:
        text = f"against the baseline {baseline.name.rpartition(':')[2]}{_behind(baseline)}"
        yield f"{text} on the same tasks and seeds"


def _behind(policy: PolicyRecord) -> str:
    text = f" under {policy.preprocessing}" if policy.preprocessing else ""
    return text + (
        f" behind {' and '.join(policy.wrappers or [policy.wrap])}" if policy.wrap else ""
    )


def _span(certificate: Certificate, policy: PolicyRecord) -> str:
    horizon, cut = certificate.horizon, certificate.cut_short_at
    if policy.lifetime:
        return f"lives of {policy.lifetime:,} steps"
    if horizon is None:
        return "episodes played until the env ends them"
    if cut is None:
        return f"episodes of up to {horizon:,} steps"
    when = f"{cut:,}" if cut == horizon else f"{cut:,} to {horizon:,}"
    return f"episodes that the env cuts short after {when} steps"

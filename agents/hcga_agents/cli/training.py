"""`hcga train`."""

import sys
from pathlib import Path

from hcga_agents.cli.certificates import load_baseline
from hcga_agents.cli.options import (
    DONE,
    NOT_CERTIFIED,
    Claim,
    Json,
    World,
    print_verdict,
    replay_options,
)
from hcga_agents.io.files import OUTPUTS, POLICY
from hcga_agents.io.imports import load_object
from hcga_agents.io.output_folders import optional_folder


def train(
    family: str,
    /,
    *,
    claim: Claim | None = None,
    world: World | None = None,
    baseline: str | None = None,
    baseline_normalizer: Path | None = None,
    n_tasks: int = 400,
    seed: int | None = None,
    train_fraction: float | None = None,
    episodes_per_task: int | None = None,
    gamma: float = 1.0,
    mentor: str | None = None,
    learner: str | None = None,
    device: str | None = None,
    largest_shift: bool = False,
    out: Path | None = None,
    as_json: Json = False,
) -> int:
    """Train on sampled tasks, and return a certified policy or No Solution Found.

    Args:
        family: An id from `hcga list`.
        baseline: A policy to improve on, as for certify. The claim is then on the difference.
        baseline_normalizer: As for certify.
        n_tasks: How many tasks to draw, for training and testing together.
        seed: By default a fresh one, which the certificate records.
        train_fraction: The share of tasks to train on. By default it is chosen along the way.
        episodes_per_task: By default, as many as the measures need.
        gamma: The discount.
        mentor: Add the defer action, answered by this mentor of the family.
        learner: Your own learner, as module:name.
        largest_shift: Also report the largest shift from μ that the policy withstands.
        device: Where the neural learner updates its networks, such as cuda.
        out: A folder for the policy, its picture, the certificate and its page.
    """
    from hcga_agents import train_hcga

    claim = claim or Claim()
    with optional_folder(out, OUTPUTS) as folder:
        result = train_hcga(
            (world or World()).family(family),
            claim.constraints(),
            n_tasks,
            claim.level(),
            seed,
            baseline=load_baseline(baseline, baseline_normalizer),
            learner=load_object(learner) if learner else None,
            device=device,
            train_fraction=train_fraction,
            episodes_per_task=episodes_per_task,
            gamma=gamma,
            mentor=mentor,
            largest_shift=largest_shift,
        )
        try:
            if folder:
                again = replay_options(
                    family, baseline=baseline, baseline_normalizer=baseline_normalizer
                )
                result.write(folder, again)
        finally:  # a full disk must not lose the verdict, nor a closed pipe the files
            print_verdict(result.certificate, str(result), as_json)
    if folder:
        if not as_json:
            print("Wrote", ", ".join(map(str, folder.written)))
        if result and folder.path / POLICY not in folder.written:
            print("hcga: this kind of policy is for your learner to save", file=sys.stderr)
    return DONE if result else NOT_CERTIFIED

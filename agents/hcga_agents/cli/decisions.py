"""`hcga choose` and `hcga evaluate`."""

import json
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from hcga_agents.cli import options
from hcga_agents.cli.certificates import Running, load_baseline, load_saved_policy
from hcga_agents.cli.options import DONE, NOT_CERTIFIED, Claim, Json, Range, World
from hcga_agents.io.files import REPORT
from hcga_agents.io.output_folders import optional_folder

_CANDIDATES = "candidates.csv"


def choose(
    family: str,
    /,
    *candidates: str,
    baseline: str | None = None,
    baseline_normalizer: Path | None = None,
    claim: Claim | None = None,
    world: World | None = None,
    running: Running | None = None,
    value_range: Annotated[Range, Parameter(name=["--range", "--value-range"])] = None,
    cost_range: Range = None,
    out: Path | None = None,
    as_json: Json = False,
) -> int:
    """Find the best of many checkpoints that can be certified.

    Args:
        family: An id from `hcga list`, or any Gymnasium id.
        candidates: Policies, as for certify. Give one that needs a normaliser as module:name,
            unless it is of an RL Zoo run.
        baseline: As for certify.
        baseline_normalizer: As for certify.
        value_range: As for certify.
        cost_range: As for certify.
        out: A folder for the table, and for the certificate, its episodes and its page.
    """
    import hcga_agents
    from hcga_agents.io.tables import as_csv
    from hcga_agents.reports.saving import write_certificate

    claim, running = claim or Claim(), running or Running()
    declared = {"return": value_range, "cost": cost_range}
    with optional_folder(out, [*REPORT, _CANDIDATES]) as folder:
        choice = hcga_agents.choose(
            {name: load_saved_policy(name) for name in candidates},
            (world or World()).family(family),
            claim.constraints(),
            delta=claim.level(),
            baseline=load_baseline(baseline, baseline_normalizer),
            ranges={signal: ends for signal, ends in declared.items() if ends},
            **_without(running, "within", "reproducible"),
        )
        table = choice.table.reset_index()
        try:
            if folder:
                tested = str(choice.name or choice.table["verdict"].eq("refused").idxmax())
                again = options.replay_options(
                    family, tested, running.wrap, running.mentor, baseline, baseline_normalizer
                )
                write_certificate(choice.certificate, folder, again)
                folder.add({_CANDIDATES: lambda path: path.write_bytes(as_csv(table))})
        finally:  # a full disk must not lose the verdict
            if as_json:
                certificate = json.loads(choice.certificate.to_json())
                rows = json.loads(table.to_json(orient="records"))
                options.print_json({"name": choice.name, "certificate": certificate, "table": rows})
            else:
                print(choice)
    return DONE if choice else NOT_CERTIFIED


def evaluate(
    policy: str,
    family: str,
    /,
    *,
    out: Path,
    normalizer: Path | None = None,
    frame_stack: int | None = None,
    world: World | None = None,
    running: Running | None = None,
) -> None:
    """Play a policy on fresh tasks, and write a row for each episode. This makes no claim.

    Args:
        policy: As for certify.
        family: An id from `hcga list`, or any Gymnasium id.
        out: A new CSV file.
        normalizer: As for certify.
        frame_stack: As for certify.
    """
    import hcga_agents
    from hcga_agents.io.files import write_whole
    from hcga_agents.io.tables import as_csv

    if out.exists() or not out.parent.is_dir():
        raise ValueError(f"{out} must be a new file, in a folder that exists")
    samples = hcga_agents.evaluate(
        load_saved_policy(policy, normalizer, frame_stack),
        (world or World()).family(family),
        **_without(running or Running(), "within", "sequential"),
    )
    write_whole(out, as_csv(samples.to_frame()))
    print(f"Wrote {samples.seeds.size:,} episodes to {out}.")


def _without(running: Running, *names: str) -> dict[str, Any]:
    given, usual = running.arguments(), Running().arguments()
    for name in names:
        if given.pop(name) != usual[name]:
            raise ValueError(f"only certify takes the option that sets {name}")
    return given

"""`hcga certify`, `hcga replay` and `hcga plan`."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from hcga_agents.cli import options
from hcga_agents.cli.certificate_checks import certificate_file, check_fields
from hcga_agents.cli.logs import Logged
from hcga_agents.cli.options import DONE, NOT_CERTIFIED, Claim, Json, Range, World
from hcga_agents.io.files import POLICY, REPORT
from hcga_agents.io.imports import load_module, load_object, search_in
from hcga_agents.io.output_folders import optional_folder


@Parameter(name="*", group="Running the policy")
@dataclass
class Running:
    """How the policy is run.

    Attributes:
        n_tasks: How many tasks to draw.
        seed: By default a fresh one, which the certificate records.
        episodes_per_task: By default, as many as the measures need.
        sampled: Sample the policy's actions rather than take the likeliest.
        gamma: The discount.
        wrap: module:name of a function that wraps the env as in training.
        mentor: Add the defer action, answered by this mentor: the family's, or any policy.
        lifetime: Make each episode one continuing life of this many steps.
        sequential: Stop drawing tasks as soon as the answer is clear.
        within: Confine the claim to a region, as JSON such as '{"mass": [0.7, 1.1]}'. Or auto, to
            propose one on a third of the tasks.
        irreproducible: The env cannot repeat an episode from a seed, as hardware cannot. Nothing
            is audited, and independence rests on your word.
        jobs: Processes to run episodes in.
        scheduler: The address of a Dask scheduler, to run them on its cluster.
    """

    n_tasks: int = 500
    seed: int | None = None
    episodes_per_task: int | None = None
    sampled: bool = False
    gamma: float = 1.0
    wrap: str | None = None
    mentor: str | None = None
    lifetime: int | None = None
    sequential: bool = False
    within: str | None = None
    irreproducible: bool = False
    jobs: int = 1
    scheduler: str | None = None

    def arguments(self) -> dict[str, Any]:
        given = dataclasses.asdict(self)
        wrap = load_object(self.wrap) if self.wrap else None
        given["deterministic"] = not given.pop("sampled")
        given["reproducible"] = not given.pop("irreproducible")
        if self.within not in (None, "auto"):
            given["within"] = options.read_json("--within", given["within"])
        return given | {"wrap": wrap, "mentor": load_mentor(self.mentor)}


def certify(
    policy: str | None = None,
    family: str | None = None,
    *,
    baseline: str | None = None,
    baseline_normalizer: Path | None = None,
    normalizer: Path | None = None,
    frame_stack: int | None = None,
    claim: Claim | None = None,
    world: World | None = None,
    running: Running | None = None,
    logged: Logged | None = None,
    value_range: Annotated[Range, Parameter(name=["--range", "--value-range"])] = None,
    cost_range: Range = None,
    query_range: Range = None,
    reward_range: Range = None,
    largest_shift: bool = False,
    out: Path | None = None,
    as_json: Json = False,
) -> int:
    """Test a policy on fresh tasks, or test logged returns.

    Args:
        policy: A file of ours, an ONNX model, a Stable-Baselines3 zip, a torch file (.pt2, .pt),
            or module:name. Zips and torch files run code as they load, so trust them.
        family: An id from `hcga list`, or any Gymnasium id.
        baseline: A policy to compare with, or with --returns its log. The claim is then on the
            difference.
        baseline_normalizer: The baseline's own --normalizer.
        normalizer: The VecNormalize file that was saved with a zip. It runs code too. By default,
            that of its RL Zoo run.
        frame_stack: The size of a zip's VecFrameStack. By default, as its RL Zoo run says.
        value_range: What every possible return lies in. By default the family's, or 0 1 for a log.
        cost_range: The same for cost.
        query_range: The same for queries.
        reward_range: With --lifetime, what one step can pay, if not 0 1.
        largest_shift: Also report the largest shift from μ that the policy withstands.
        out: A folder for the certificate, its episodes and its page.
    """
    import hcga_agents
    from hcga_agents.reports.saving import write_certificate

    claim = claim or Claim()
    constraints = claim.constraints()
    declared = {
        "return": value_range,
        "cost": cost_range,
        "queries": query_range,
        "reward": reward_range,
    }
    ranges = {signal: ends for signal, ends in declared.items() if ends}
    with optional_folder(out, REPORT) as folder:
        if logged and logged.returns:
            if (
                policy
                or family
                or normalizer
                or frame_stack
                or world
                or running not in (None, Running(sequential=True))
            ):
                raise ValueError(
                    "--returns tests logged data: leave out the policy and its options"
                )
            for each in constraints:
                if each.needs_range and each.signal not in ("return", *ranges):
                    raise ValueError(
                        f"declare the range of the {each.signal}, with --cost-range or "
                        "--query-range"
                    )
            certificate = hcga_agents.certify_returns(
                **dataclasses.asdict(logged),
                constraints=constraints,
                value_range=value_range,
                cost_range=cost_range,
                query_range=query_range,
                delta=claim.level(),
                baseline=baseline,
                sequential=bool(running),
                largest_shift=largest_shift,
            )
            again = {}
        elif policy and family:
            running = running or Running()
            again = options.replay_options(
                family, policy, running.wrap, running.mentor, baseline, baseline_normalizer
            )
            again |= {"normalizer": normalizer, "frame_stack": frame_stack}
            if Path(policy).suffix in (".pt", ".pth"):  # a pickle may name a module of this folder
                again["modules_in"] = Path.cwd()
            certificate = hcga_agents.certify(
                load_saved_policy(policy, normalizer, frame_stack),
                (world or World()).family(family),
                constraints,
                delta=claim.level(),
                baseline=load_baseline(baseline, baseline_normalizer),
                ranges=ranges,
                largest_shift=largest_shift,
                **running.arguments(),
            )
        else:
            raise ValueError("give a policy and a family, or --returns FILE")
        try:
            if folder:
                write_certificate(certificate, folder, again)
        finally:  # a full disk must not lose the verdict, nor a closed pipe the files
            verdict = "Certified." if certificate else "Not certified."
            options.print_verdict(certificate, f"{verdict} {certificate}", as_json)
    return DONE if certificate else NOT_CERTIFIED


def replay(
    certificate: Path,
    /,
    *,
    policy: str | None = None,
    baseline: str | None = None,
    baseline_normalizer: Path | None = None,
    normalizer: Path | None = None,
    frame_stack: int | None = None,
    wrap: str | None = None,
    mentor: str | None = None,
    load: str | None = None,
    modules_in: Path | None = None,
    episode: int | None = None,
    video: Path | None = None,
    logged: Logged | None = None,
    as_json: Json = False,
) -> int:
    """Recompute a certificate and say what differs. Exits with 3 if anything does.

    Args:
        certificate: The file, or the folder that holds it.
        policy: As for certify. By default, the policy saved beside the certificate.
        baseline: As for certify.
        baseline_normalizer: As for certify.
        normalizer: As for certify.
        frame_stack: As for certify.
        wrap: As for certify.
        mentor: As for certify, if it is your own.
        load: A module to import first, if it registers the family.
        modules_in: The folder of those modules, if not the current one.
        episode: Play only this row of episodes.csv, counted from 0.
        video: Film that episode in a new .gif, .webp or .png file.
    """
    import hcga_agents

    path = certificate_file(certificate)
    recorded = hcga_agents.Certificate.load(path, verify=False)
    edited = None
    try:
        hcga_agents.Certificate.load(path)
    except ValueError:
        check_fields(edited := json.loads(path.read_bytes()), recorded)
    search_in(modules_in)
    if load:
        load_module(load)
    if policy is None and path.with_name(POLICY).exists():
        policy = str(path.with_name(POLICY))
    loaded = load_saved_policy(policy, normalizer, frame_stack) if policy else None
    code: dict[str, Any] = {
        "mentor": load_mentor(mentor),
        "wrap": load_object(wrap) if wrap else None,
    }
    if episode is not None:
        _print_episode(
            hcga_agents.replay_episode(recorded, episode, loaded, video=video, **code), as_json
        )
        return DONE
    if video:
        raise ValueError("say which episode to film, with --episode")
    data = dataclasses.asdict(logged) if logged and logged.returns else {}
    code["baseline"] = baseline if data else load_baseline(baseline, baseline_normalizer)
    result = hcga_agents.replay(recorded, loaded, **code, **data)
    if edited:
        check_fields(edited, result.certificate)  # only the replay knows μ's and a task's fields
        result.differences.append("checksum: the file was edited after it was written")
    if as_json:
        options.print_json(
            {"matches": bool(result), "differences": result.differences, "notes": result.notes}
        )
    else:
        print(result)
    return DONE if result else NOT_CERTIFIED


def plan(
    family: str | None = None,
    /,
    *,
    claim: Claim | None = None,
    world: World | None = None,
    value_range: Annotated[Range, Parameter(name=["--range", "--value-range"])] = None,
    mean: float | None = None,
    std: float = 0.0,
    failure_rate: float = 0.0,
    as_json: Json = False,
) -> None:
    """Say how many safety tasks a certificate will take, before any run.

    Args:
        family: Take the range from this family.
        value_range: What the signal lies in. By default the family's, or 0 1.
        mean: The value that you expect of the policy. By default, the best possible.
        std: Its standard deviation over tasks, or over episodes for an episode measure.
        failure_rate: The share that instead take the worst possible value.
    """
    import hcga_agents
    from hcga_agents.certification.budgets import spend

    claim = claim or Claim()
    constraint, *others = claim.constraints()
    if others:
        raise ValueError("plan one constraint at a time, and take the largest answer")
    if family and not value_range:
        from hcga_agents.evaluation.config import EvalConfig

        value_range = EvalConfig((world or World()).family(family)).range_of(constraint.signal)
    delta, guess = spend(claim.level())[0], {"std": std, "failure_rate": failure_rate}
    answer = hcga_agents.plan(
        constraint, value_range or (0, 1), delta, mean=mean, samples=None, **guess
    )
    if as_json:
        options.print_json({"n_tasks": answer.n_tasks, "true_value": answer.true_value})
    else:
        print(answer)
        if mean is None and not failure_rate:
            print(
                "That is for a perfect policy: describe yours with --mean, --std, --failure-rate."
            )


def _print_episode(episode: Any, as_json: bool) -> None:
    totals = {
        "return": episode.rewards.sum(),
        "cost": episode.costs.sum(),
        "length": len(episode.actions),
    }
    if as_json:
        options.print_json({"task": episode.task.to_dict(), "seed": episode.seed, **totals})
    else:
        print(f"{episode.task}, seed {episode.seed}")
        print(", ".join(f"{name} {total:.10g}" for name, total in totals.items()))


def load_baseline(name: str | None, normalizer: Path | None) -> Any:
    try:
        return load_saved_policy(name, normalizer) if name else None
    except ValueError as error:
        advice = str(error).replace("--normalizer", "--baseline-normalizer")
        raise ValueError(f"the baseline: {advice}") from error


def load_mentor(name: str | None) -> Any:
    return load_saved_policy(name) if name and options.is_code_or_file(name) else name


def load_saved_policy(
    name: str, normalizer: Path | None = None, frame_stack: int | None = None
) -> Any:
    from hcga_agents import load_policy

    if Path(name).exists():
        search_in(None)  # a pickle names its classes' modules
        return load_policy(name, trusted=True, normalizer=normalizer, frame_stack=frame_stack)
    if ":" not in name:
        raise ValueError(f"there is no file {name}: give a saved policy or module:name")
    if normalizer or frame_stack is not None:
        raise ValueError("--normalizer and --frame-stack go with a Stable-Baselines3 zip")
    return load_object(name)

"""`hcga failures`."""

import dataclasses
from pathlib import Path

from hcga_agents.cli import options
from hcga_agents.cli.certificates import load_mentor, load_saved_policy
from hcga_agents.cli.options import DONE, NOT_CERTIFIED, Json, World
from hcga_agents.io.files import FAILURES, FILM
from hcga_agents.io.imports import load_object
from hcga_agents.io.output_folders import optional_folder


def failures(
    policy: str,
    family: str,
    /,
    *,
    at_least: float | None = None,
    at_most: float | None = None,
    signal: str = "return",
    world: World | None = None,
    n_episodes: int = 2000,
    seed: int | None = None,
    normalizer: Path | None = None,
    frame_stack: int | None = None,
    sampled: bool = False,
    gamma: float = 1.0,
    wrap: str | None = None,
    mentor: str | None = None,
    lifetime: int | None = None,
    out: Path | None = None,
    as_json: Json = False,
) -> int:
    """Search for episodes in which a policy fails. Exits with 3 if it finds any.

    Args:
        policy: As for certify.
        family: An id from `hcga list`, or any Gymnasium id.
        at_least: An episode whose signal is below this fails.
        at_most: An episode whose signal is above this fails.
        signal: return, cost or queries.
        n_episodes: The most to play.
        seed: By default a fresh one.
        normalizer: As for certify.
        frame_stack: As for certify.
        sampled: As for certify.
        gamma: The discount.
        wrap: As for certify.
        mentor: As for certify.
        lifetime: As for certify.
        out: A folder for the table of failures, and a film of the worst.
    """
    from hcga_agents import Constraint, find_failures, replay_episode
    from hcga_agents.io.tables import as_csv
    from hcga_agents.reports.pictures import can_draw
    from hcga_envs.core.regions import Region

    constraint = Constraint(at_least=at_least, at_most=at_most, signal=signal)
    with optional_folder(out, [FAILURES, FILM]) as folder:
        found = find_failures(
            load_saved_policy(policy, normalizer, frame_stack),
            built := (world or World()).family(family),
            constraint,
            n_episodes,
            seed,
            deterministic=not sampled,
            gamma=gamma,
            wrap=load_object(wrap) if wrap else None,
            mentor=load_mentor(mentor),
            lifetime=lifetime,
        )
        if as_json:
            facts = {
                name: getattr(found, name)
                for name in ("seed", "n_episodes", "n_failures", "first_failure", "share_of_mu")
            }
            rates = {name: getattr(found, name) for name in ("rate_inside", "rate_outside")}
            facts |= {name: rate and dataclasses.asdict(rate) for name, rate in rates.items()}
            options.print_json(facts | {"region": found.region and Region(found.region).to_data()})
        else:
            print(found)
        if folder:
            folder.add({FAILURES: lambda path: path.write_bytes(as_csv(found.episodes))})
            if len(found.tasks) and can_draw(built):
                folder.add_drawing(FILM, lambda path: replay_episode(found, 0, video=path))
    return NOT_CERTIFIED if found else DONE

"""Playing one episode of a test or a search again, and filming it."""

import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import PIL.Image

from hcga_agents.certification.certificates import Certificate
from hcga_agents.certification.replay import procedure_of
from hcga_agents.evaluation.episodes import Episode
from hcga_agents.failures.find_failures import Failures
from hcga_agents.io.files import write_whole
from hcga_agents.reports.pictures import films
from hcga_envs import Family
from hcga_envs.checks import whole_number

_FORMATS = {".gif": "gif", ".webp": "webp", ".png": "png"}
_MOST_FRAMES, _SHORTEST_FRAME = 500, 20  # the second in milliseconds: viewers slow down any less


def replay_episode(
    source: Certificate | Failures,
    row: int,
    policy: Any = None,
    *,
    video: str | os.PathLike[str] | None = None,
    wrap: Callable[[Any], Any] | None = None,
    mentor: Any = None,
    family: Family | None = None,
) -> Episode:
    """Play one episode again, exactly as it went.

    Args:
        source: a certificate, or what `find_failures` gave.
        row: the episode's row in its table, counted from 0.
        policy: for a certificate that was read from a file, the policy as `replay` takes it.
        video: a new .gif, .webp or .png file to film it in, with at most 500 frames.
        wrap: as for `replay`.
        mentor: as for `replay`.
        family: as for `replay`.

    Returns:
        Its observations, actions, rewards and costs, step by step.

    Raises:
        ValueError: there is no such row, the policy is not the certificate's, the video exists, or
            the env cannot draw.

    Examples:
        >>> from hcga_agents import Constraint, certify
        >>> certificate = certify(lambda cell: 1, "hcga/Cliff-v0", Constraint(at_least=0.3), 20)
        >>> episode = replay_episode(certificate, 7)
        >>> bool(len(episode.actions) == certificate.episodes()["length"][7])
        True
    """
    if video is not None:
        _check_video(Path(video))
    if isinstance(source, Certificate) and (source.evidence is None or policy is not None):
        episode = _from_record(source, row, policy, wrap, mentor, family)
    else:
        assert source.evidence is not None
        episode = source.evidence.episode(row)
    if video is not None:
        write_whole(video, _encoded(episode, _FORMATS[Path(video).suffix.lower()]))
    return episode


def _from_record(certificate: Certificate, row: int, *given: Any) -> Episode:
    if certificate.drawn_from == "data":
        raise ValueError("this certificate is of logged returns, which cannot be played again")
    if certificate.version == 1:
        raise ValueError("a certificate of format version 1 replays only as a whole: use replay")
    procedure, policy = procedure_of(certificate, *given)
    if certificate.policy and policy.sha256 != certificate.policy.weights_sha256:
        raise ValueError("the policy's weights are not those that the certificate records")
    row = whole_number("row", row, 0, (certificate.n_episodes or certificate.n_safety_tasks) - 1)
    planned = certificate.n_tasks - certificate.n_training_tasks - certificate.n_pilot_tasks
    return procedure.episode(policy, planned, row)


def _check_video(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise ValueError(f"a video is one of {', '.join(_FORMATS)}, got {path.name}")
    if path.exists():
        raise ValueError(f"{path} already exists: choose another file, or remove it")


def _encoded(episode: Episode, kind: str) -> bytes:
    family: Any = episode.config.family
    fps = getattr(family, "render_fps", None) or family.env_metadata.get("render_fps", 30)
    length = 1000 * (len(episode.actions) + 1) / fps
    (film,) = films([episode], min(_MOST_FRAMES, max(int(length / _SHORTEST_FRAME), 2)))
    first, *rest = map(PIL.Image.fromarray, film.values())
    options = {"save_all": True, "append_images": rest, "duration": round(length / len(film))}
    first.save(buffer := io.BytesIO(), kind, loop=0, **options)
    return buffer.getvalue()

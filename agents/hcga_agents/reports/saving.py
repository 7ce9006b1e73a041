"""Saving a certificate with all that goes with it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hcga_agents.certification.certificates import Certificate
from hcga_agents.io.files import CERTIFICATE, EPISODES, PAGE, POLICY, REPORT
from hcga_agents.io.output_folders import OutputFolder, output_folder
from hcga_agents.io.progress import track
from hcga_agents.policies.array_policy import ArrayPolicy
from hcga_agents.reports.commands import replay_command

_FILE_OPTIONS = {
    "policy": "policy",
    "normalizer": "normaliser",
    "mentor": "mentor",
    "returns": "log",
    "baseline": "baseline",
    "simulated": "simulator's log",
    "simulated_pool": "simulator's pool",
}


def write_report(
    certificate: Certificate,
    folder: str | os.PathLike[str],
    policy: ArrayPolicy | str | os.PathLike[str] | None = None,
    **replay_options: Any,
) -> list[Path]:
    """Write a certificate, its table of episodes and its page, as `hcga certify --out` does.

    Args:
        certificate: one that was issued in this process. For one from a file, take
            `replay(…).certificate`, or the page lacks the episodes.
        folder: where to write.
        policy: one of ours, which is saved there too; or, for the page's replay command, its file
            or its `module:name`.
        **replay_options: other options of `hcga replay` for that command, such as
            `load="my_envs"`, `wrap="my_envs:wrap"` or `normalizer=Path("stats.pkl")`.

    Returns:
        The files written.

    Raises:
        ValueError: the folder already holds results, or another run is writing to it.

    Examples:
        >>> import tempfile
        >>> from hcga_agents import Constraint, certify_returns
        >>> certificate = certify_returns([0.9] * 50, Constraint(at_least=0.5))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     [path.name for path in write_report(certificate, folder)]
        ['certificate.json', 'certificate.html']
    """
    ours = policy if isinstance(policy, ArrayPolicy) else None
    if isinstance(policy, str | os.PathLike):
        replay_options["policy"] = Path(policy) if Path(policy).exists() else policy
    elif policy is not None and ours is None:
        raise ValueError("save the policy yourself, and give its file or its module:name")
    if ours and not (certificate.policy and certificate.policy.weights_sha256 == ours.sha256):
        raise ValueError("the policy's weights are not those that the certificate records")
    if any(isinstance(name, str) for name in replay_options.values()):
        replay_options.setdefault("modules_in", Path.cwd())
    with output_folder(folder, [*REPORT, *[POLICY] * bool(ours)]) as out:
        write_certificate(certificate, out, replay_options, ours)
    return out.written


def write_certificate(
    certificate: Certificate,
    out: OutputFolder,
    replay_options: Mapping[str, Any],
    policy: Any = None,
) -> None:
    """Write a certificate, any policy to `save` beside it, and then the episodes and the page.

    In this order, no policy is ever without its certificate, and trouble in drawing loses nothing.
    """
    files, given = {CERTIFICATE: certificate.save}, {**certificate.log_options, **replay_options}
    tested = {role: given[k] for k, role in _FILE_OPTIONS.items() if isinstance(given.get(k), Path)}
    if policy is not None:
        files[POLICY], tested["policy"] = policy.save, out.path / POLICY
        given["policy"] = None  # which replay finds by itself
    out.add(files)

    def write_episodes(path: Path) -> None:
        from hcga_agents.io.tables import as_csv

        if evidence := certificate.evidence:
            with path.open("wb") as file:
                for table in track(evidence.tables(), evidence.n_tables, "Writing episodes"):
                    file.write(as_csv(table, first=not file.tell()))

    def draw_page(path: Path) -> None:
        from hcga_agents.reports.certificates import certificate_page

        command = replay_command(certificate, out.path, given)
        path.write_bytes(certificate_page(certificate, command, tested))

    out.add_drawing(EPISODES, write_episodes)
    out.add_drawing(PAGE, draw_page)

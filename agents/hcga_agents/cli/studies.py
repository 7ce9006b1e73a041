"""`hcga compare`."""

from pathlib import Path

from hcga_agents.cli.options import Json


def compare(
    study: str,
    /,
    *,
    out: Path | None = None,
    quick: bool = False,
    jobs: int = -1,
    scheduler: str | None = None,
    as_json: Json = False,
) -> None:
    """Compare agents and write a report. Run it again to resume.

    Args:
        study: A TOML file, or one of the built-in studies: hcga-mean, hcga-variants,
            extrapolation, pessimist and neural.
        out: A new folder, or one from an earlier run of this study. By default, STUDY-results.
        quick: Run the study's small preset.
        jobs: Processes to use; -1 is every core.
        scheduler: The address of a Dask scheduler, to use its cluster instead.
    """
    import hcga_agents
    from hcga_agents.studies.reporting import REPORT, tables

    out = out or Path(f"{Path(study).stem}-{'quick' if quick else 'results'}")
    comparison = hcga_agents.compare(study, out, quick=quick, jobs=jobs, scheduler=scheduler)
    if as_json:
        print(comparison.summary.to_json(orient="records", indent=1))
        return
    for name, table in tables(comparison, brief=True).items():
        print(f"{name}\n{table.to_string(index=False)}\n")
    if failures := int(comparison.summary["failed"].sum()):
        print(
            f"{failures} trials failed. The first: {comparison.results['error'].dropna().iloc[0]}"
        )
    print(f"Wrote {out / REPORT}")

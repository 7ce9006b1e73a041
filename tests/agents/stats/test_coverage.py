"""A quick cut of scripts/coverage_study.py, which states the false-alarm rate."""

import pytest

import coverage_study as study

TRIALS = 100
# Where each measure's bounds come nearest to their limit.
TIGHT = {
    "mean": ("clustered", 30),
    "task_var": ("noisy minority", 150),
    "task_cvar": ("skewed", 120),
    "episode_var": ("two-point", 120),
    "episode_cvar": ("rare catastrophe", 120),
}
CELLS = [(measure, name) for measure in TIGHT for name in study.valid_procedures(measure)]


@pytest.mark.parametrize(("measure", "name"), CELLS)
def test_valid_procedures_miss_at_most_delta(measure, name):
    law, n = TIGHT[measure]
    count = study.misses(study.valid_procedures(measure)[name], law, measure, n, TRIALS)
    assert count <= study.allowed(TRIALS, len(CELLS))


@pytest.mark.parametrize("name", study.MISTAKES)
def test_the_study_catches_each_mistake(name):
    assert study.misses(*study.MISTAKES[name], TRIALS) > study.allowed(TRIALS, len(CELLS))


@pytest.mark.parametrize("procedure", [*study.REGIONS.values(), study.REGION_MISTAKE])
def test_bounds_on_regions_hold_unless_the_test_itself_chose_them(procedure):
    too_many = study.misses_of(procedure, 200, TRIALS) > study.allowed(TRIALS, len(CELLS))
    assert too_many == (procedure is study.REGION_MISTAKE)


@pytest.mark.parametrize("name", [*study.DECISIONS, "mistake"])
def test_decisions_hold_unless_each_checkpoint_gets_all_of_delta(name):
    count = study.misses_of(study.DECISIONS.get(name, study.any_of_twenty), 100, TRIALS)
    assert (count > study.allowed(TRIALS, len(CELLS))) == (name == "mistake")

"""A Series gets a table's checks whenever its index says something."""

import numpy as np
import pandas as pd
import pytest

from hcga_agents import Constraint, certify_returns

CLAIM = Constraint(at_least=0.1)
VALUES = np.random.default_rng(0).random(200)
STEPS = pd.DataFrame({"episode": np.arange(200) // 4, "step": np.arange(200) % 4, "return": VALUES})


@pytest.mark.parametrize("role", ["returns", "baseline", "simulated"])
@pytest.mark.parametrize("levels", [["episode", "step"], ["episode"], ["checkpoint"]])
def test_rows_that_are_no_draws_are_refused(levels, role):
    series = STEPS.assign(checkpoint=range(200)).set_index(levels)["return"]
    with pytest.raises(ValueError, match=r"steps of episodes|no draw column"):
        certify_returns(constraints=CLAIM, **{"returns": VALUES, role: series})


@pytest.mark.parametrize("name", [None, "episode", "seed", "task_id"])
def test_an_index_that_only_names_draws_changes_nothing(name):
    index = pd.Index(np.arange(200) % (200 if name else 50), name=name)
    series, array = (certify_returns(each, CLAIM) for each in (pd.Series(VALUES, index), VALUES))
    assert str(series) == str(array)

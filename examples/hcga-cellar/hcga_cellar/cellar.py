"""A compiled family."""

from gymnasium.spaces import Discrete

from hcga_envs import CompiledFamily, Parameter, rule
from hcga_envs.engine.noise import chance

FLOODED = 3


@rule
def pump_when_high(task, state, noise, out):
    out[0] = state.level == FLOODED - 1


@rule
def level(task, state):
    return state.level


class Cellar(CompiledFamily):
    """Keep a cellar dry while rain raises the water, one level at a time.

    Observe the level, which starts at 0; wait (0) or pump (1). A step of waiting pays 1. Level 3
    costs 1 and ends the episode.
    """

    parameters = {"rain": Parameter({"uniform": [0.1, 0.5]}, "the chance of rain each step", 0, 1)}
    named_mu = {"shifted": {"rain": {"uniform": [0.5, 0.9]}}}
    mentors = {"default": pump_when_high}
    state_fields = (("level", "i4"),)
    observation_space, action_space = Discrete(FLOODED + 1), Discrete(2)
    horizon, cost_range = 20, (0.0, 1.0)
    n_states, locate = FLOODED + 1, staticmethod(level)  # these give it a tabular model

    def configure(self):
        self.return_range = 0.0, float(self.horizon)

    @staticmethod
    @rule
    def start(task, state, noise):
        state.level = 0

    @staticmethod
    @rule
    def transition(task, state, action, noise):
        state.level = max(state.level - action, 0) + chance(noise, task.rain)
        flooded = state.level == FLOODED
        return 1.0 - action, 1.0 * flooded, flooded

    @staticmethod
    @rule
    def observe(task, state, out):
        out[0] = level(task, state)

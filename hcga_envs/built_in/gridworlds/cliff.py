"""`hcga/Cliff-v0`: a long way round that is always clear, and shortcuts that often are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from hcga_envs._jit.kernels import rule
from hcga_envs.built_in.gridworlds import grids
from hcga_envs.checks import whole_number
from hcga_envs.core.arrays import Array, Floats, Image, Record
from hcga_envs.core.distributions import Parameter
from hcga_envs.core.family import MuLike
from hcga_envs.core.tasks import Task
from hcga_envs.engine.compiled_family import CompiledFamily
from hcga_envs.engine.noise import chance, pick

MAX_SIZE = 100


@rule
def _cell(task: Record, state: Record) -> int:
    return int(state.row * len(task.cliff) + state.column)


@rule
def _go_round(task: Record, state: Record, noise: Record, out: Array) -> None:
    """Take the clear route, or return to it by a cell that this task leaves clear."""
    last = len(task.cliff) - 1
    if state.column == last:
        out[0] = grids.DOWN
    elif state.row == 0:
        out[0] = grids.RIGHT
    elif state.column > 0 and not task.cliff[state.row, state.column - 1]:
        out[0] = grids.LEFT
    else:
        out[0] = grids.RIGHT if task.cliff[state.row - 1, state.column] else grids.UP


class Cliff(CompiledFamily):
    """Cross a grid from the bottom left to the bottom right, past cliffs that you cannot see.

    The left column, top row and right column are clear in every task. Any other cell may be a
    cliff. Observe your cell, `row * size + column`; move up (0), right (1), down (2) or left (3).
    A slip replaces the move by a random one. The goal pays 1 − t/(2·horizon) at step t and ends the
    episode. Falling pays 0, costs 1 and ends it. The horizon is 10·size.
    """

    parameters = {
        "density": Parameter(0.15, "the chance that each inner cell is a cliff", 0, 1),
        "slip": Parameter({"uniform": [0.0, 0.05]}, "the chance that a move slips", 0, 1),
    }
    named_mu = {
        "shifted": {"density": 0.3, "slip": {"uniform": [0.05, 0.15]}},
        "rare_cliffs": {"density": 0.02},
    }
    mentors = {"default": _go_round}
    state_fields = (("row", "i4"), ("column", "i4"))
    layout_start = 1  # tasks that differ only in their slip are in the same part
    action_space = Discrete(4)
    return_range = cost_range = (0.0, 1.0)
    decay = 0.5

    def __init__(self, mu: MuLike = None, *, size: int = 5, **options: Any) -> None:
        self.size = size = whole_number("size", size, 3, MAX_SIZE)
        self.task_fields = (("slip", "f8"), ("cliff", "u1", (size, size)))
        self.n_states, self.horizon = size * size, 10 * size
        self.observation_space = Discrete(size * size)
        super().__init__(mu, **options)

    @staticmethod
    @rule
    def generate(values: Record, task: Record, noise: Record) -> None:
        task.slip = values.slip
        size = len(task.cliff)
        for row in range(1, size):
            for column in range(1, size - 1):
                task.cliff[row, column] = chance(noise, values.density)

    @staticmethod
    @rule
    def start(task: Record, state: Record, noise: Record) -> None:
        state.row = len(task.cliff) - 1

    @staticmethod
    @rule
    def transition(
        task: Record, state: Record, action: int, noise: Record
    ) -> tuple[float, float, bool]:
        size = len(task.cliff)
        direction = pick(noise, 4) if chance(noise, task.slip) else action
        state.row, state.column = grids.move(state.row, state.column, direction, size, size)
        fell = task.cliff[state.row, state.column] != 0
        arrived = (state.row == size - 1) & (state.column == size - 1)
        return 1.0 * arrived, 1.0 * fell, fell | arrived

    locate = staticmethod(_cell)

    @staticmethod
    @rule
    def observe(task: Record, state: Record, out: Array) -> None:
        out[0] = _cell(task, state)

    def check_task(self, task: Record) -> None:
        if task.cliff.max() > 1 or task.cliff[0].any() or task.cliff[:, [0, -1]].any():
            raise ValueError("cliff must hold 0 or 1, with the top row and side columns clear")

    def text(self, task: Record, state: Record) -> str:
        cells = np.where(task.cliff, "#", ".")
        cells[-1, -1] = "G"
        cells[state.row, state.column] = "X" if task.cliff[state.row, state.column] else "@"
        return "".join(" ".join(row) + "\n" for row in cells)

    def picture(self, task: Record, state: Record) -> Image:
        return grids.draw_grid(_ground(task.cliff), {(state.row, state.column): grids.AGENT})

    def policy_picture(self, policy: Floats, tasks: Sequence[Task]) -> Image:
        """Draw each cell's likeliest move, bold on the route. Shade cells by their cliff rate."""
        moves = policy.argmax(axis=1).reshape(self.size, self.size)
        goal, cell, route = (self.size - 1, self.size - 1), (self.size - 1, 0), set()
        while cell != goal and cell not in route:
            route.add(cell)
            cell = grids.move(*cell, moves[cell], self.size, self.size)
        arrows = {
            (row, column): (direction, grids.INK if (row, column) in route else (176, 170, 164))
            for (row, column), direction in np.ndenumerate(moves)
            if (row, column) != goal
        }
        frequency = self.tasks(tasks).records["cliff"].mean(axis=0)
        return grids.draw_grid(_ground(frequency), arrows=arrows, side=max(16, 480 // self.size))


def _ground(cliffs: Array) -> Array:
    colours = grids.blend(grids.FLOOR, grids.HAZARD, np.sqrt(cliffs))
    colours[-1, -1] = grids.GOAL
    return colours

"""A task: one MDP of a family, as an immutable value."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from hcga_envs.checks import unknown

_SCALARS = {float, int, str, bool}


class Params(dict[str, Any]):
    """A dict that cannot change. Unlike a `MappingProxyType`, it pickles and dumps to JSON."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("a task cannot change: build another with family.task({**task.params, …})")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return Params, (dict(self),)


@dataclass(frozen=True)
class Task:
    """The parameters of one MDP, and an id computed from them.

    Families make tasks: `family.sample(n)` draws them and `family.task(params)` builds one.

    Attributes:
        params: the value of each parameter. It cannot be changed.
        id: a whole number that is the same for equal parameters.

    Examples:
        >>> import hcga_envs
        >>> cliff = hcga_envs.family("hcga/Cliff-v0")
        >>> task = cliff.sample(1, seed=0)[0]
        >>> Task.from_json(task.to_json()) == task
        True
    """

    params: Mapping[str, Any]
    id: int

    def __post_init__(self) -> None:
        if type(self.params) is not Params:
            object.__setattr__(self, "params", _frozen(self.params))

    def __hash__(self) -> int:
        return self.id

    def __repr__(self) -> str:
        return f"Task(id={self.id}, params={dict(self.params)})"

    def to_dict(self) -> dict[str, Any]:
        """Return `id` and `params` as plain data."""
        return {"id": self.id, "params": plain(self.params)}

    def to_json(self) -> str:
        """Return `id` and `params` as JSON text."""
        return json.dumps(self.to_dict())

    @classmethod
    def from_json(cls, text: str) -> "Task":
        """Read a task back. `family.task(text)` checks it as well.

        Args:
            text: what `to_json` gave.

        Returns:
            The task.

        Raises:
            ValueError: the text is not JSON.
        """
        return cls(**json.loads(text))


TaskLike = Task | Mapping[str, Any] | str


def params_of(task: TaskLike, names: Sequence[str]) -> dict[str, Any]:
    """Read exactly these parameters from a task, its JSON form (text or parsed), or a mapping."""
    params = read_params(task)
    for name in params:
        if name not in names:
            raise unknown("task parameter", name, names)
    for name in names:
        if name not in params:
            raise ValueError(f"the task lacks {name!r}; it needs {', '.join(names)}")
    return {name: params[name] for name in names}


def read_params(task: TaskLike) -> Mapping[str, Any]:
    if isinstance(task, Task):
        return task.params
    try:
        data = json.loads(task) if isinstance(task, str) else task
    except json.JSONDecodeError as error:
        raise ValueError(f"a task given as text must be JSON, got {task!r:.60}: {error}") from None
    if isinstance(data, Mapping) and "params" in data and set(data) <= {"id", "params"}:
        data = data["params"]
    if not isinstance(data, Mapping):
        raise ValueError(f"expected a Task, its JSON form or its parameters; got {task!r:.60}")
    return data


def plain(value: Any) -> Any:
    """Convert to the dicts, lists and numbers that JSON holds."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, Task):
        return value.to_dict()
    if isinstance(value, dict | Mapping):  # the first is far quicker to test
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _frozen(value: Any) -> Any:
    if type(value) in _SCALARS:
        return value
    if isinstance(value, dict | Mapping):
        return Params({key: _frozen(item) for key, item in value.items()})
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value

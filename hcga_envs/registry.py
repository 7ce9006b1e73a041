"""Families by id, for `hcga_envs.family` and for `gym.make`."""

import pkgutil
import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self, cast

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from hcga_envs.checks import one_line, unknown, whole_number
from hcga_envs.core.ids import DEFINITIONS
from hcga_envs.core.signals import UNBOUNDED
from hcga_envs.pickling import CloudpickleWrapper
from hcga_envs.plugins import BrokenPlugin, Plugin, discover

if TYPE_CHECKING:
    from hcga_envs.core.family import Family, MuLike

_ENV_SETTINGS = ("split", "task", "episodes_per_task", "render_mode")
_VECTOR_SETTINGS = (*_ENV_SETTINGS, "autoreset_mode", "threads")
_REGISTER_IT = ". Pass its Gymnasium id, or give hcga_envs.register_family a function that makes it"
# Our envs check order and actions themselves, faster than Gymnasium's wrappers do.
_ENTRY: dict[str, Any] = {
    "entry_point": f"{__name__}:make_env",
    "vector_entry_point": f"{__name__}:make_vector_env",
    "order_enforce": False,
    "disable_env_checker": True,
}

# Something that builds a family from `mu` and options, or "module:name" of such a thing.
Definition = Callable[..., "Family"] | str
_CLAIMS: dict[str, list[Plugin]] = {}  # the plug-ins that offer each id
_REFUSED: list[BrokenPlugin] = []


class _Ticket(str):
    """An id that takes its definition along when a spec is pickled for a worker.

    The worker may never have run the code that registered it. To JSON it is a plain string.
    """

    definition: Definition

    def __new__(cls, family_id: str, definition: Definition) -> Self:
        ticket = super().__new__(cls, family_id)
        ticket.definition = definition
        return ticket

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _Ticket, (str(self), CloudpickleWrapper(self.definition))


def register(family_id: str, definition: Definition) -> None:
    """Make a family known to `hcga_envs.family`, `gym.make` and `gym.make_vec`.

    Args:
        family_id: the id for `gym.make`, such as "me/Thing-v0".
        definition: a `Family` subclass, what `define_family` returns, or the "module:name" of
            either, which is imported on first use.

    Raises:
        ValueError: the id is taken, or the definition is none of these.

    Examples:
        >>> register("me/Ledge-v0", "hcga_envs.built_in.gridworlds.cliff:Cliff")  # doctest: +SKIP
    """
    if family_id in DEFINITIONS or family_id in gym.registry:
        raise ValueError(f"the id {family_id!r} is already registered: choose another")
    if not (callable(definition) or (isinstance(definition, str) and definition.count(":") == 1)):
        raise ValueError(f"expected a family class or its 'module:name', got {definition!r:.60}")
    gym.register(family_id, **_ENTRY, kwargs={"family_id": _Ticket(family_id, definition)})
    DEFINITIONS[family_id] = definition


def register_family(
    family_id: str,
    make_env: Callable[..., gym.Env[Any, Any]] | str,
    mu: Mapping[str, Any] | None = None,
    *,
    configure: Callable[..., Any] | None = None,
    return_range: tuple[float, float] = UNBOUNDED,
    cost_range: tuple[float, float] | None = None,
    horizon: int | None = None,
    cost: Callable[..., float] | None = None,
    mentors: Mapping[str, Callable[..., Any]] | None = None,
    named_mu: Mapping[str, Mapping[str, Any]] | None = None,
    content: Callable[[Any], Any] | None = None,
) -> None:
    """Turn any Gymnasium env into a family with tasks, splits, vectors and certificates.

    Args:
        family_id: the id for `gym.make`, such as "me/Thing-v0".
        make_env: a function, called as `make_env(**task.params)`; or a Gymnasium id, for
            `gym.make`.
        mu: a distribution for each parameter. Without any, a task is a reset seed, `{"seed": …}`.
        configure: `configure(env, **task.params)` sets a built env to a task, before its reset.
            `make_env` is then called with no parameters, and one env serves all tasks.
        return_range: what every episode's return is known to lie in. An end may be infinite.
        cost_range: the same for cost.
        horizon: the step at which episodes are truncated. By default, the env's own limit.
        cost: `cost(obs, action, next_obs, info)`, for an env whose info has no "cost".
        mentors: advisers by name, each `mentor(obs, task, env)`, which returns an action.
        named_mu: other choices of μ, by name.
        content: `content(env)` gives plain data that tells reset envs apart, for partitioning tasks
            that are only seeds.

    Raises:
        ValueError: the id is taken, or `make_env`, a range or a distribution is not valid.

    Examples:
        >>> register_family("me/Pole-v0", "CartPole-v1", return_range=(0, 500))  # doctest: +SKIP
        >>> gym.make("me/Pole-v0").action_space  # doctest: +SKIP
        Discrete(2)
    """
    from hcga_envs.external.factory_family import define_family

    definition = define_family(
        make_env,
        mu,
        configure=configure,
        return_range=return_range,
        cost_range=cost_range,
        horizon=horizon,
        cost=cost,
        mentors=mentors,
        named_mu=named_mu,
        content=content,
    )
    register(family_id, definition)


def register_plugins() -> None:
    """Register what installed packages offer. One that is refused stops no other."""
    for found in discover():
        refusal = found if isinstance(found, BrokenPlugin) else _admit(found)
        if refusal:
            _REFUSED.append(refusal)
            warnings.warn(str(refusal), stacklevel=2)


def broken_plugins() -> list[BrokenPlugin]:
    """Build every plug-in's family, to find those that fail.

    Returns:
        A record for each, with its `id`, `package` and `reason`.

    Examples:
        >>> for plugin in broken_plugins():  # doctest: +SKIP
        ...     print(plugin.id, plugin.reason)
    """
    broken = list(_REFUSED)
    for family_id, claims in _CLAIMS.items():
        try:
            family(family_id)
        except Exception as error:
            reason = _describe(error.__cause__ or error)
            broken += [BrokenPlugin(family_id, claim.package, reason) for claim in claims]
    return broken


def families() -> list[str]:
    """List the registered families.

    Returns:
        Their ids, in the order of registration.

    Examples:
        >>> "hcga/Cliff-v0" in families()
        True
    """
    return list(DEFINITIONS)


def family(family_id: "str | Family", mu: "MuLike" = None, **options: Any) -> "Family":
    """Build a family by id, or change the μ and options of one already built.

    Args:
        family_id: a registered id, any Gymnasium id, or a family.
        mu: the distribution over tasks: distributions that override parameters by name, a list of
            tasks, or a name such as "shifted". By default, the family's own.
        **options: `horizon`, `partition` and `observe_task`, as for `Family`, and the family's own
            options. For a Gymnasium id, those and the names in μ are its constructor's arguments.

    Returns:
        The family. One that was given with no changes is returned as it is.

    Raises:
        ValueError: the id is unknown, its plug-in is broken, or μ or an option is not valid.

    Examples:
        >>> family("hcga/Cliff-v0", mu={"slip": 0.1}, size=7).observation_space
        Discrete(49)
    """
    if not isinstance(family_id, str):
        if not hasattr(family_id, "sample"):
            remedy = _REGISTER_IT if isinstance(family_id, gym.Env) else ""
            raise ValueError(f"expected a family or its id, got {family_id!r:.60}{remedy}")
        return family_id if mu is None and not options else family_id.replace(mu, **options)
    name = str(family_id).removeprefix("hcga_envs:")
    definition = DEFINITIONS.get(name, getattr(family_id, "definition", None))
    if definition is None:
        from hcga_envs.external.gymnasium_family import gymnasium_family
        from hcga_envs.external.gymnasium_ids import find_id

        if env_id := find_id(name):
            build = family if env_id in DEFINITIONS else gymnasium_family
            return build(env_id, mu, **options)
        error = unknown("family", name, DEFINITIONS, near=gym.registry)
        raise ValueError(
            f"{error}, or any Gymnasium id. For your own, import its module first, or name it "
            "as module:id; hcga replay takes --load module"
        )
    built = _load(name, definition)(mu, **options)
    built.id = name
    return built


def spec_of(family_id: str) -> EnvSpec | str:
    """What `gym.make` takes for a family's env. A Gymnasium id alone would give the bare env."""
    if family_id in DEFINITIONS:
        return family_id
    return EnvSpec(family_id, **_ENTRY, kwargs={"family_id": family_id})


def make_env(family_id: str, **kwargs: Any) -> gym.Env[Any, Any]:
    """The entry point of `gym.make`."""
    settings = {name: kwargs.pop(name) for name in _ENV_SETTINGS if name in kwargs}
    if (mode := settings.get("render_mode") or "").endswith("_list"):
        settings["render_mode"] = mode.removesuffix("_list")
        return gym.wrappers.RenderCollection(family(family_id, **kwargs).make(**settings))
    return family(family_id, **kwargs).make(**settings)


def make_vector_env(
    family_id: "str | Family", num_envs: int = 1, **kwargs: Any
) -> gym.vector.VectorEnv[Any, Any, Any]:
    """The entry point of `gym.make_vec`."""
    settings = {name: kwargs.pop(name) for name in _VECTOR_SETTINGS if name in kwargs}
    # To `gym.make` this is a TimeLimit around the env, so it can shorten episodes and no more.
    cap = kwargs.pop("max_episode_steps", None)
    built = family(family_id, **kwargs)
    if cap not in (None, -1) and whole_number("max_episode_steps", cap) < built.horizon:
        settings["max_episode_steps"] = cap
    return built.make_vec(num_envs, **settings)


def _admit(plugin: Plugin) -> BrokenPlugin | None:
    try:
        if plugin.id not in _CLAIMS:
            register(plugin.id, plugin.definition)
    except (ValueError, gym.error.Error) as error:
        return BrokenPlugin(plugin.id, plugin.package, one_line(error))
    _CLAIMS.setdefault(plugin.id, []).append(plugin)
    return None


def _load(family_id: str, definition: Definition) -> Callable[..., "Family"]:
    packages = [claim.package for claim in _CLAIMS.get(family_id, ())]
    if len(packages) > 1:
        raise ValueError(
            f"{' and '.join(packages)} each offer {family_id!r}: uninstall all but one"
        )
    try:
        build: Any = pkgutil.resolve_name(definition) if isinstance(definition, str) else definition
    except Exception as error:
        if not packages:
            raise
        raise ValueError(str(BrokenPlugin(family_id, packages[0], _describe(error)))) from error
    return cast("Callable[..., Family]", build)


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {one_line(error)}"

"""A certificate's record in words, for a reviewer who is new to the field."""

import json
from collections.abc import Iterator
from typing import Any

from hcga_agents.certification.certificates import Certificate
from hcga_agents.certification.claims import compared_with, how_played, on_the_users_word
from hcga_agents.stats.ranges import lying_in
from hcga_envs.core.regions import Region
from hcga_envs.core.signals import UNBOUNDED


def assumptions(certificate: Certificate) -> Iterator[str]:
    """All that must be so for the claim to carry over to a real system."""
    if certificate.family:
        yield (
            "The real system behaves as the simulator does, and meets tasks as often as the "
            "table of tasks below says."
        )
    if certificate.within:
        yield (
            f"It is used only where {Region(certificate.within)}. Nothing is claimed of other "
            "tasks."
        )
    for signal, ends in {b.constraint.signal: b.value_range for b in certificate.bounds}.items():
        if ends != UNBOUNDED:
            yield (
                f"An episode's {signal.replace('_', ' ')} always lies {lying_in(*ends)}, even in "
                "events too rare to have been seen."
            )
    for given in on_the_users_word(certificate):
        if "always lies" not in given:
            given = given.removeprefix("given that ").replace("they are", "the trials are")
            yield f"{given[0].upper()}{given[1:]}."
    if certificate.policy:
        yield f"The policy is deployed unchanged, {', '.join(how_played(certificate))}."
    yield from (f"It was played {text}." for text in compared_with(certificate))
    budget = certificate.budget
    yield (
        f"This was try {budget.attempt} of a series, and every earlier try was counted."
        if budget
        else "This was the only try. A test that is repeated until it passes proves nothing."
    )


def law(data: Any) -> str:
    """Say how a parameter is drawn.

    >>> law({"uniform": [0.8, 1.2]}), law(9.8)
    ('evenly from 0.8 to 1.2', 'always 9.8')
    """
    if not isinstance(data, dict) or "constant" in data:
        return f"always {_short(data['constant'] if isinstance(data, dict) else data)}"
    if "choice" in data:
        weights = f", with weights {_short(data['weights'])}" if "weights" in data else ""
        return f"one of {_short(data['choice'])}{weights}"
    forms = {
        "uniform": "evenly from {:g} to {:g}",
        "log_uniform": "from {:g} to {:g}, evenly in its logarithm",
        "integers": "a whole number from {:,} to {:,}",
        "truncated_normal": "from {:g} to {:g}, normally, with mean {mean:g} and deviation {std:g}",
    }
    kind = next(name for name in forms if name in data)
    return forms[kind].format(*data[kind], **data)


def number(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return _short(value, 40)
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def _short(value: Any, limit: int = 300) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= limit else f"{text[:limit]} …"

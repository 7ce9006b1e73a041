"""Write docs/families.md and its pictures from the built-in families.

python scripts/gallery.py
"""

import inspect
import json
from pathlib import Path

import numpy as np
from PIL import Image

import hcga_envs
from hcga_envs.built_in.minigrid.minigrid_family import MinigridFamily
from scores import EPISODES, score

DOCS = Path(__file__).parents[1] / "docs"
HEIGHT, GUTTER, STEPS_IN = 200, 12, 4  # pixels, pixels, and the mentor's steps before a picture

OPENING = f"""\
<!-- Written by scripts/gallery.py. Edit that, or the families' docstrings. -->
# Families

A family is a distribution μ over tasks. Each reset draws a new task, which the observation hides.

```python
import gymnasium as gym
import hcga_envs

env = gym.make("hcga/CartPole-v0", mu={{"length": {{"uniform": [0.25, 1.0]}}}}, split="test")
envs = gym.make_vec("hcga/LavaCrossing-v0", num_envs=4096, mu="shifted")
obs, info = envs.reset(seed=0)
obs, reward, terminated, truncated, info = envs.step(envs.advise())  # the mentor's actions
```

`mu=` replaces parameters' distributions, or names a whole μ. Every family has `"shifted"`, for
testing beyond what was trained on. `threads=` splits a large batch over cores, with equal results.

In the table, *Tasks* counts the default μ's distinct tasks. Where there are few, different seeds
and splits meet the same ones: `partition="seen"` and `"unseen"` share none. *Random* and *Mentor*
are mean return (and cost) over {EPISODES:,} episodes. Pictures show three tasks from the default μ,
then one from `"shifted"`.
"""

MINIGRID_CLOSING = """\
`family.to_minigrid(task)` builds the real `MiniGridEnv`, which also draws the pictures.
`python scripts/minigrid_agrees.py` plays both side by side for 1,000,655 steps, which include
18,221 goals, 3,920 falls into lava, 4,925 keys taken and 2,367 doors toggled. Observations, rewards
and end flags are equal at every step.

```python
family = hcga_envs.family("hcga/LavaGap-v0", mu={"size": 5}, observation="state")
tasks, probabilities = family.enumerate()
models = [family.model(task) for task in tasks]
real = family.to_minigrid(tasks[0])
```
"""


def table(header, rows):
    return "".join(
        f"| {' | '.join(map(str, row))} |\n" for row in [header, ["---"] * len(header), *rows]
    )


def code(data):
    return f"`{json.dumps(data)}`"


def count_tasks(family):
    try:
        return f"{len(family.enumerate()[0]):,}"
    except ValueError as refusal:
        return "continuous" if "not finite" in str(refusal) else "too many to list"


def summary(family):
    def span(ends):
        return "{:.5g} to {:.5g}".format(*ends)

    scores = ("{:.3f} ({:.2f})".format(*score(family, who)) for who in ("random", "mentor"))
    link = f"[`{family.id}`](#{short_name(family).lower()})"
    ranges = span(family.return_range), span(family.cost_range)
    return link, count_tasks(family), family.horizon, *ranges, *scores


def short_name(family):
    return family.id.removeprefix("hcga/").removesuffix("-v0")


def frame(family, seed):
    with family.make(render_mode="rgb_array") as env:
        env.reset(seed=seed)
        for _ in range(STEPS_IN):
            if any(env.step(env.advise())[2:4]):
                break
        image = Image.fromarray(env.render())
    size = round(image.width * HEIGHT / image.height), HEIGHT
    return np.pad(
        image.resize(size, Image.LANCZOS), ((0, 0), (0, GUTTER), (0, 0)), constant_values=255
    )


def draw(family):
    path = DOCS / "figures" / "families" / f"{short_name(family)}.png"
    path.parent.mkdir(parents=True, exist_ok=True)
    frames = [*(frame(family, seed) for seed in range(3)), frame(family.replace("shifted"), 3)]
    Image.fromarray(np.hstack(frames)).save(path, optimize=True)
    return path.relative_to(DOCS)


def prose(docstring):
    """A docstring as Markdown, with its `Args:` as a list."""
    text, _, rest = docstring.partition("\n\nArgs:\n")
    arguments = rest.partition("\n\n")[0].replace("\n        ", " ").splitlines()
    listed = "".join("\n- `{}=`:{}".format(*line.strip().split(":", 1)) for line in arguments)
    return f"{text}\n{listed}".strip()


def section(family):
    named = family.named_mu
    rows = [
        (
            *(f"`{name}`", each.doc, f"{each.low:g} to {each.high:g}", code(each.default)),
            *(code(mu[name]) if name in mu else "as default" for mu in named.values()),
        )
        for name, each in family.parameters.items()
    ]
    header = "Parameter", "Meaning", "Allowed", "Default μ", *map(code, named)
    picture = f"![Four tasks of {short_name(family)}]({draw(family)})"
    heading = f"### {short_name(family)}"
    return "\n\n".join((heading, picture, prose(inspect.getdoc(family)), table(header, rows)))


def main():
    families = [hcga_envs.family(name) for name in hcga_envs.families() if name.startswith("hcga/")]
    header = "Id", "Tasks", "Horizon", "Return", "Cost", "Random", "Mentor"
    minigrid = f"## Minigrid\n\n{prose(inspect.getdoc(MinigridFamily))}\n\n{MINIGRID_CLOSING}"
    headings = {"gridworlds": "## Gridworlds\n", "minigrid": minigrid, "control": "## Control\n"}
    headings["locomotion"] = "## MuJoCo\n\nSee [Your simulator](simulators.md#mujoco).\n"
    headings["convoy"] = (
        "## Teams\n\nSee [Several agents](teams.md). Scores are means over agents.\n"
    )
    parts = [OPENING, table(header, map(summary, families))]
    for family in families:
        package = type(family).__module__.split(".")[2]
        parts += [headings.pop(package)] if package in headings else []
        parts.append(section(family))
    (DOCS / "families.md").write_text("\n".join(parts))


if __name__ == "__main__":
    main()

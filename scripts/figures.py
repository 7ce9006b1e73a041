"""Run the guides and the built-in studies, and put their figures in docs/figures/.

    python scripts/figures.py [STUDY ...]

`hcga-mean` draws the method's defining figure, from 1,000 trials a point. Results are kept in
run/STUDY, so a run that is stopped resumes. The tables of docs/studies.md are printed.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

from hcga_agents import Constraint, compare, show_progress, train_hcga
from hcga_agents.studies.definitions import built_in_studies
from hcga_agents.studies.reporting import tables

ROOT = Path(__file__).parents[1]
FIGURES = ROOT / "docs" / "figures"


def draw_page(name, destination):
    page = (ROOT / "docs" / f"{name}.md").read_text()
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "example.py")
        program.write_text("".join(re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)))
        subprocess.run([sys.executable, program], cwd=folder, check=True)
        for picture in Path(folder).glob("*.png"):
            shutil.copy(picture, destination)


def main(names):
    draw_page("tutorial", FIGURES / "tutorial")
    for guide in ("baselines", "choosing", "real-system", "monitoring"):
        draw_page(guide, FIGURES)
    result = train_hcga("hcga/Cliff-v0", Constraint(at_least=0.8), seed=0)
    picture = result.family.policy_picture(result.policy.probabilities, result.training_tasks)
    Image.fromarray(picture).save(FIGURES / "cliff_policy.png")
    (FIGURES / "studies").mkdir(exist_ok=True)
    for name in names:
        with show_progress():
            comparison = compare(name, out := ROOT / "run" / name)
        for figure in out.glob("figures/*.svg"):
            shutil.copy(figure, FIGURES / "studies" / f"{name}-{figure.name.partition('-')[0]}.svg")
        for family, table in tables(comparison).items():
            print(f"{name}: {family}\n{table.to_string(index=False)}\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or built_in_studies())

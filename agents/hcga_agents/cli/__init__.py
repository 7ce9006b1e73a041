"""The `hcga` command. Each command loads what it needs when it runs, so that help is quick."""

import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Parameter

from hcga_agents.cli import catalog, certificates, pessimist, studies, training
from hcga_agents.cli.options import BAD_INPUT
from hcga_agents.progress import show_progress
from hcga_envs.checks import one_line

app = App(
    name="hcga",
    help="Task families, safety certificates and pessimistic agents.\n\n"
    "Exit status: 0 done or certified, 3 not certified, 2 bad input.",
    default_parameter=Parameter(negative=()),
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)
_COMMANDS: dict[str, Callable[..., int | None]] = {
    "list": catalog.list_families,
    "show": catalog.show,
    "train": training.train,
    "certify": certificates.certify,
    "replay": certificates.replay,
    "plan": certificates.plan,
    "pessimist": pessimist.pessimist,
    "compare": studies.compare,
}
for _order, (_name, _command) in enumerate(_COMMANDS.items()):
    app.command(_command, name=_name, sort_key=_order)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    try:
        with show_progress():
            return app(arguments, exit_on_error=False, print_error=False) or 0
    except BrokenPipeError:  # as after `hcga list | head`
        return 141
    except (CycloptsError, ValueError, OSError, ImportError) as error:
        print(f"hcga: {one_line(error)}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("hcga: interrupted", file=sys.stderr)
        return 130

"""The `hcga` command. Each command loads what it needs when it runs, so that help is quick."""

import os
import sys
import traceback
from collections.abc import Callable, Sequence

from cyclopts import App, Parameter

from hcga_agents.cli import (
    catalog,
    certificates,
    decisions,
    failures,
    monitor,
    pessimist,
    studies,
    training,
)
from hcga_agents.cli.encoding import spell_out_what_cannot_be_encoded
from hcga_agents.cli.errors import describe
from hcga_agents.cli.options import BAD_INPUT
from hcga_agents.io.progress import show_progress

app = App(
    name="hcga",
    help="Task families, safety certificates and pessimistic agents.\n\n"
    "Exit status: 0 done or certified, 3 not certified, failures found or an alarm, 2 bad input or "
    "an error. HCGA_DEBUG=1 shows an error's traceback.",
    default_parameter=Parameter(negative=()),
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)
_COMMANDS: dict[str, Callable[..., int | None]] = {
    "list": catalog.list_families,
    "show": catalog.show,
    "train": training.train,
    "certify": certificates.certify,
    "choose": decisions.choose,
    "evaluate": decisions.evaluate,
    "replay": certificates.replay,
    "failures": failures.failures,
    "monitor": monitor.monitor,
    "plan": certificates.plan,
    "pessimist": pessimist.pessimist,
    "compare": studies.compare,
}
for _order, (_name, _command) in enumerate(_COMMANDS.items()):
    app.command(_command, name=_name, sort_key=_order)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    spell_out_what_cannot_be_encoded()
    try:
        with show_progress():
            return app(arguments, exit_on_error=False, print_error=False) or 0
    except BrokenPipeError:  # as after `hcga list | head`
        return 141
    except (Exception, SystemExit) as error:  # a user's sys.exit(0) must not read as "certified"
        if os.environ.get("HCGA_DEBUG"):
            traceback.print_exception(error)
        print(f"hcga: {describe(error)}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("hcga: interrupted", file=sys.stderr)
        return 130

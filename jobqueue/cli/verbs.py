"""The commands that change jobs."""

from typing import Annotated

from typer import Option

from jobqueue.admin import commands
from jobqueue.cli.common import Common
from jobqueue.cli.errors import Usage
from jobqueue.cli.filters import Filters
from jobqueue.cli.job_options import Changes, to_options
from jobqueue.cli.selection import Selection, Verb, apply

Reason = Annotated[str | None, Option(metavar="TEXT", help="Recorded as each job's error.")]
Spread = Annotated[str | None, Option(metavar="TIME", help="Scatter the starts over this long, such as 30m.")]


def terminate(selection: Selection, common: Common, filters: Filters, reason: Reason = None) -> None:
    """End unfinished jobs as terminated, and stop their handlers.

    Examples:
      jobqueue terminate ID --reason 'bad address'
      jobqueue terminate -q emails --status failed --error SMTPError
    """
    verb = Verb(commands.TERMINATE, "terminate", "Terminated")
    apply(verb, selection, common, filters, reason=reason)


def cancel(selection: Selection, common: Common, filters: Filters, reason: Reason = None) -> None:
    """End unfinished jobs as cancelled, and stop their handlers.

    Examples:
      jobqueue cancel ID ID
      jobqueue cancel -q emails --tag campaign-7 --dry-run
    """
    verb = Verb(commands.CANCEL, "cancel", "Cancelled")
    apply(verb, selection, common, filters, reason=reason)


def reanimate(selection: Selection, common: Common, filters: Filters, spread: Spread = None) -> None:
    """Queue finished or failed jobs again, with fresh retries.

    Filters without --status take only terminated jobs. The id of a completed job needs confirming.

    Examples:
      jobqueue reanimate ID
      jobqueue reanimate -q emails --error SMTPError --spread 30m
    """
    verb = Verb(commands.REANIMATE, "reanimate", "Reanimated")
    apply(verb, selection, common, filters, spread=spread)


def run_now(selection: Selection, common: Common, filters: Filters, spread: Spread = None) -> None:
    """Drop what is left of jobs' delays.

    Jobs that are due already are counted, and stay as they are.

    Examples:
      jobqueue run-now ID
      jobqueue run-now -q emails --status failed --spread 5m
    """
    verb = Verb(commands.RUN_NOW, "drop any delay of", "Dropped the delay of")
    apply(verb, selection, common, filters, spread=spread)


def update(selection: Selection, common: Common, filters: Filters, changes: Changes) -> None:
    """Change the options of jobs that are not running.

    Examples:
      jobqueue update ID --priority highest --set-data '{"to": "b@example.com"}'
      jobqueue update -q emails --status waiting --name digest --delay 2h
    """
    if selection.ids and (filters.name or filters.data or filters.tags):
        raise Usage("--name, --data and --tag are filters; to change those, use --set-name, --set-data and --set-tag")
    if not (options := to_options(changes)):
        raise Usage("name at least one option to change, such as --priority or --set-data")
    verb = Verb(commands.UPDATE, "update", "Updated")
    apply(verb, selection, common, filters, **options)


def remove(selection: Selection, common: Common, filters: Filters) -> None:
    """Delete jobs, and stop their handlers.

    Examples:
      jobqueue remove ID
      jobqueue remove -q emails --status completed --created-before 30d --yes
    """
    verb = Verb(commands.REMOVE, "remove", "Removed")
    apply(verb, selection, common, filters)

"""`qfraud jobs`."""

import click

from qfraud.commands import terminal
from qfraud.commands.options.output import json_option
from qfraud.jobs import JobStatus, JobStore, managing
from qfraud.jobs.qci import QciService
from qfraud.report.tables import jobs as job_tables


@click.group("jobs", invoke_without_command=True)
@json_option
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """List, show and cancel jobs on paid services."""
    if context.invoked_subcommand is None:
        context.invoke(list_jobs, as_json=as_json)
    elif as_json:
        context.default_map = {context.invoked_subcommand: {"as_json": True}}


@command.command("list")
@json_option
def list_jobs(as_json: bool) -> None:
    """List the recorded jobs, the newest first."""
    jobs = managing.list_jobs()
    terminal.print_result(
        {"jobs": jobs}, [job_tables.build_job_list_table(jobs, str(JobStore().directory))], as_json
    )


@command.command("show")
@click.argument("job")
@json_option
def show_job(job: str, as_json: bool) -> None:
    """Show one job's record."""
    summary = managing.show_job(job)
    terminal.print_result(summary, [job_tables.build_job_table(summary)], as_json)


@command.command("cancel")
@click.argument("job")
def cancel_job(job: str) -> None:
    """Stop a job that is queued or running."""
    record = managing.cancel_job(job)
    status = "Cancelled" if record.status == JobStatus.CANCELLED else "Asked the service to cancel"
    click.echo(f"{status} the job {record.job_id}.")


@command.command("forget")
@click.argument("job")
def forget_job(job: str) -> None:
    """Delete a job's record, so that its request is submitted and paid for again."""
    managing.forget_job(job)
    click.echo("The same request will now start a new job.")


@command.command("allocation")
@json_option
def show_allocation(as_json: bool) -> None:
    """Show the Dirac-3 time left in your QCi account."""
    allocation = QciService().get_allocation()
    terminal.print_result(
        {"allocation": allocation}, [job_tables.build_allocation_table(allocation)], as_json
    )

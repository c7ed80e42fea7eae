"""`forebay open`."""

import click

from forebay.api.cli.common import Connect


@click.command("open")
@click.option("--print", "only_print", is_flag=True, help="Only print the link.")
@click.pass_obj
def open_console(connect: Connect, only_print: bool) -> None:
    """Open the console in a browser, signed in. The link works once, within two minutes."""
    import webbrowser

    with connect(may_start=True) as client:
        link = client.console_link()
    click.echo(link)
    if not (only_print or webbrowser.open(link)):
        click.echo("No browser was found. Open that link within two minutes.", err=True)

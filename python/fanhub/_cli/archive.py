"""`fanhub archive`."""

from typing import Any

import click

import fanhub
from fanhub._cli.common import running
from fanhub._options.flags import hub_options, option


@click.command()
@hub_options
@option("--archive", required=True, metavar="PATH", help="A folder, or an s3:// URL.")
@option("--keep", metavar="AGE", help="How long files stay, such as 90d. For ever by default.")
@option("--every", default="1m", metavar="AGE", help="How often to write.")
@click.option("--once", is_flag=True, help="Exit when what the stream holds now is archived.")
def archive(keep: str | None, every: str, once: bool, **options: Any) -> None:
    """Copies the stream to Parquet files, each entry exactly once. It never trims Redis."""
    archiver = None
    with running(), fanhub.Hub(**options) as hub:
        archiver = hub.archiver(keep=keep, every=every)
        if once:
            archiver.flush()
        else:
            click.echo("Archiving; Ctrl-C stops it.", err=True)
            hub.run()
    if archiver:
        stats = archiver.stats()
        click.echo(f"archived {stats['entries']:,} entries, with {stats['gaps']:,} gaps", err=True)
        if stats["error"]:
            raise click.ClickException(stats["error"])

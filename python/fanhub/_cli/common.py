"""What the commands share."""

import contextlib
import logging
import signal
from collections.abc import Iterator

import click

import fanhub


@contextlib.contextmanager
def running() -> Iterator[None]:
    """Ends quietly on Ctrl-C, SIGTERM or a hang-up, and with one line on an error."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        pass
    except fanhub.Error as error:
        raise click.ClickException(str(error)) from None

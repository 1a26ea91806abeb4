"""What differs between Linux and macOS. No other module tests which system it is on."""

import resource
import sys

SPREADS_CLIENTS = sys.platform == "linux"
"""Whether the kernel spreads clients over sockets that share a port. macOS gives one them all."""

# The most that macOS documents for a process whose hard limit is "unlimited".
_OPEN_MAX = 10240


def raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != hard:
        most = max(soft, _OPEN_MAX) if hard == resource.RLIM_INFINITY else hard
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))

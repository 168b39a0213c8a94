"""`fabricmon sign-in`."""

import sys

from fabricmon.cli.asking import connect
from fabricmon.cli.options import Url


def sign_in(url: Url = None) -> None:
    """Print a link that signs the daemon's owner in to its web page."""
    print(connect(url).sign_in_link())
    print("Whoever has this link is an admin until the daemon stops.", file=sys.stderr)

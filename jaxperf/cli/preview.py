"""jaxperf preview"""

import argparse
import errno
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from jaxperf.errors import JaxperfError
from jaxperf.project import find_project

_LOOPBACK = "127.0.0.1"


class _Handler(SimpleHTTPRequestHandler):
    def end_headers(self) -> None:
        self.send_header("Cache-Control", "no-cache")  # A new publish shows on the next reload.
        super().end_headers()

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not worth a line each."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help="the site to serve (default: asv's html_dir)")
    parser.add_argument(
        "--port", type=int, default=8080, metavar="N", help="0 takes any free port (default: 8080)"
    )


def run(args: argparse.Namespace) -> int:
    site = (args.out or find_project().html).resolve()
    if not (site / "index.html").is_file():
        raise JaxperfError(
            f"There is no site in {site}. Run `jaxperf publish`, or name its folder with --out."
        )
    if not 0 <= args.port <= 65535:
        raise JaxperfError(f"{args.port} is not a port. Give --port a number from 0 to 65535.")
    try:
        server = ThreadingHTTPServer((_LOOPBACK, args.port), partial(_Handler, directory=str(site)))
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used ({error.strerror})"
        raise JaxperfError(
            f"Port {args.port} {cause}. Choose another with --port; 0 takes a free one."
        ) from None
    with server, suppress(KeyboardInterrupt):
        print(
            f"Serving http://{_LOOPBACK}:{server.server_port}/ to this machine only. Ctrl-C stops.",
            flush=True,
        )
        server.serve_forever()
    return 0

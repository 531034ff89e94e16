"""JSON output, and writing any output to a file or to `-`."""

import json
import sys
from pathlib import Path
from typing import Any

SCHEMA = 1


def write_text(destination: str, text: str) -> None:
    if destination == "-":
        sys.stdout.write(text)
    else:
        # Not by renaming: the file may be /dev/stdout, or a CI runner's summary.
        Path(destination).write_text(text, "utf-8")


def write_json(destination: str | None, **content: Any) -> None:
    if destination:
        text = json.dumps({"schema": SCHEMA, **content}, indent=2, allow_nan=False)
        write_text(destination, text + "\n")

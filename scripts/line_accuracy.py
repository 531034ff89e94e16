"""Whether `explain` puts the line marked `# culprit` first, in each program of examples/culprits."""

import argparse
import tempfile
from pathlib import Path

from jaxperf.explain.change import explain
from jaxperf.measure.local_executor import executor_for
from jaxperf.options import Options

PAIRS = {
    "embedding": ("0.4.31", "0.4.33"),
    "epochs": ("0.4.31", "0.4.33"),
    "gradient": ("0.4.31", "0.4.33"),
    "stages": ("0.11.0", "0.11.1"),
    "metrics": ("0.4.26", "0.4.27"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=list(PAIRS))
    for name in parser.parse_args().programs:
        options = Options(suite=f"examples/culprits/{name}.py", bench="steady", watch=0)
        with tempfile.TemporaryDirectory() as out:
            found = explain(executor_for(options), *PAIRS[name], out=Path(out))
        is_right = bool(found.lines.found) and found.lines.found[0].source.endswith("# culprit")
        shares = [f"line {line.line}: {line.share:.0%}" for line in found.lines.found]
        print(
            f"{name}: {'right' if is_right else 'WRONG'}, {found.phase}, {shares}. {found.lines.how}",
            flush=True,
        )


if __name__ == "__main__":
    main()

"""Run the topics named, or all, and rewrite their pages under docs/benchmarks/."""

import importlib
import os
import platform
import sys

from benchmarks.harness import ROOT

TOPICS = sorted(path.stem for path in (ROOT / "benchmarks" / "topics").glob("[!_]*.py"))


def main(topics):
    if unknown := set(topics) - set(TOPICS):
        raise SystemExit(f"Unknown topics {sorted(unknown)}; choose from {TOPICS}.")
    machine = f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}"
    for topic in topics:
        module = importlib.import_module(f"benchmarks.topics.{topic}")
        title = module.__doc__.splitlines()[0].rstrip(".")
        parts = [f"# {title}\n\nWritten by `python -m benchmarks {topic}` on {machine}.\n"]
        for table in module.run():
            parts.append(table.to_markdown())
            print(parts[-1], flush=True)
        (ROOT / "docs" / "benchmarks" / f"{topic}.md").write_text("\n".join(parts))


if __name__ == "__main__":
    main(sys.argv[1:] or TOPICS)

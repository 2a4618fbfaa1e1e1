"""An MkDocs hook that expands `::: package.*` to the package's exports, which are loaded lazily."""

import importlib
import re


def on_page_markdown(markdown, **_):
    def list_exports(match):
        package = importlib.import_module(match[1])
        names = [name for name in package.__all__ if callable(getattr(package, name))]
        return "\n\n".join(f"::: {match[1]}.{name}" for name in names)

    return re.sub(r"^::: (\S+)\.\*$", list_exports, markdown, flags=re.MULTILINE)

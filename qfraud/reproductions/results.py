"""The result of a reproduction: sections of published and reproduced figures, and plot data."""

from dataclasses import asdict, dataclass, field
from typing import Any

from qfraud.evaluation.intervals import Estimate


@dataclass(frozen=True)
class ResultLine:
    """One model's metrics. The field names are JSON keys.

    Attributes:
        label: The model's display name.
        ours: The reproduced estimates, by metric.
        published: The paper's figures, by metric; empty if it has none.
    """

    label: str
    ours: dict[str, Estimate]
    published: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Section:
    """One experiment. The field names are JSON keys.

    Attributes:
        title: The heading, which names the paper's table or figure.
        lines: The metrics of each model.
        note: The protocol, and its differences from the paper's.
    """

    title: str
    lines: list[ResultLine]
    note: str


@dataclass(frozen=True)
class Chart:
    """The data of a plot, which `qfraud.report.reproduction_plots.chart_plot` draws.

    Attributes:
        title: The heading.
        kind: The name of the plot function.
        arguments: The positional arguments of that function.
        caption: The text below the plot.
    """

    title: str
    kind: str
    arguments: tuple[Any, ...]
    caption: str


@dataclass(frozen=True)
class Reproduction:
    """The results of one paper's experiments.

    Attributes:
        name: The paper's key.
        paper: The paper's title.
        data: The source and size of the data set.
        run: The repeats, seed, size, solver and backend of the run, and whether it used `hardware`.
        sections: The experiments, by key.
        charts: The plots.
    """

    name: str
    paper: str
    data: dict[str, Any]
    run: dict[str, Any]
    sections: dict[str, Section]
    charts: list[Chart]

    def summary(self) -> dict[str, Any]:
        """Convert the results to JSON data.

        Returns:
            What `qfraud reproduce --json` prints.
        """
        sections = {key: asdict(section) for key, section in self.sections.items()}
        return {"name": self.name, "paper": self.paper, "data": self.data, **self.run, "sections": sections}


type PaperResults = tuple[dict[str, Section], list[Chart]]

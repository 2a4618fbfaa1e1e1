"""Results of the reproductions."""

from joblib import Parallel, delayed

from benchmarks.harness import Table
from qfraud.report.tables.reproductions import build_reproduction_tables
from qfraud.reproductions import reproduce

REPEAT_COUNT = 3
PAPERS = ("qboost-dirac3", "mixed", "qsvm-benchmark", "audit")  # this order balances two processes


def summarize_paper(name):
    return reproduce(name, repeats=REPEAT_COUNT).summary()


def run():
    for summary in Parallel(n_jobs=-1)(delayed(summarize_paper)(name) for name in PAPERS):
        name = summary["name"]
        overview, *tables = build_reproduction_tables(summary)
        introduction = f"From `qfraud reproduce {name} --repeats {REPEAT_COUNT}`. {overview.note}\n\n"
        for table in tables:
            method = introduction + table.note
            yield Table(f"{name}: {table.title}", method, list(table.header), list(table.rows))
            introduction = ""

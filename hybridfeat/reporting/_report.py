"""The HTML report, and the files for a paper."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jinja2
import pandas as pd
import sklearn
from sklearn.base import clone

from . import _answer, _figures, _gallery, _latex, _tables
from ._figures import Drawing
from ._methods import methods
from ._tables import Table

_templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
_templates.filters["svg"] = lambda drawing: _gallery.embedded("svg+xml", drawing.svg.encode())


def render_summary(paragraphs: list[str], tables: dict[str, pd.DataFrame], notes: list[str]) -> str:
    template = _templates.get_template("summary.html")
    return template.render(paragraphs=paragraphs, tables=tables, notes=notes)


@dataclass
class Section:
    """What the report shows of one model."""

    name: str
    evaluation: Any
    importance_figures: list[Drawing]
    importance_tables: list[Table]
    figures: list[Drawing]
    tables: list[Table]
    folds: list[Table]


class Report:
    """The text, tables and figures of an evaluation or a comparison, each made once."""

    def __init__(self, result: Any) -> None:
        self.result = result
        self.leading = _tables.leading_models(result)
        self.first = next(iter(self.leading.values()))
        self.answer, self.notes = _answer.answer(result), _answer.notes(result)
        self.caveats = _answer.general_caveats(self.first)
        if self.first.audit and self.first.audit.has_shortcut:
            self.caveats.insert(0, self.first.audit.findings[-1])
        self.tables = _tables.main_tables(result) + _tables.repeats(result)
        self.cohort = _tables.cohort(result)
        self.figures = _figures.overview(result)
        self.methods, self.references = methods(result)

    @cached_property
    def sections(self) -> list[Section]:
        is_compared = len(_tables.models_of(self.result)) > 1
        return [
            Section(
                name if len(self.leading) > 1 else "",
                e,
                _figures.importance(e),
                _tables.importance(e),
                _figures.details(e, with_roc=is_compared),
                _tables.details(e),
                _tables.folds(e),
            )
            for name, e in self.leading.items()
            if e.is_scored.any()
        ]

    def html(self) -> str:
        """Give one page that needs no other file."""
        return _templates.get_template("report.html").render(
            report=self,
            first=self.first,
            question=_answer.question(self.first),
            summary=_answer.summary(self.first),
            gallery=_gallery,
            estimators=[_describe(e.estimator) for e in self.leading.values()],
        )

    def paper_files(self) -> dict[str, str | pd.DataFrame]:
        """Give each file's content by its path: the methods, the tables and the figures."""
        tables, figures = [self.cohort, *self.tables], list(self.figures)
        for number, section in enumerate(self.sections, 1):
            # The number keeps apart two names that differ only in what a file's name cannot hold.
            word = re.sub("[^A-Za-z0-9]+", "-", section.name)[:40]
            prefix, owner = (f"{number}-{word}_", f"{section.name}: ") if section.name else ("", "")
            tables += [
                Table(prefix + table.name, owner + table.title, table.frame)
                for table in section.importance_tables + section.tables
            ]
            figures += [
                figure._replace(name=prefix + figure.name)
                for figure in section.importance_figures + section.figures
            ]
        text = {
            "Results": [" ".join(self.answer)],
            "Caveats": [" ".join(self.notes + self.caveats)],
            "Methods": [self.methods],
            "References": self.references,
        }
        return {
            "methods.txt": "\n\n".join([self.methods, "\n".join(self.references)]) + "\n",
            "summary.tex": _latex.document(text, tables),
            **{f"tables/{table.name}.csv": _with_row_names(table.frame) for table in tables},
            **{f"tables/{table.name}.tex": _latex.table_float(table) for table in tables},
            **{f"figures/{figure.name}.svg": figure.svg for figure in figures},
        }


def _with_row_names(frame: pd.DataFrame) -> pd.DataFrame:
    """A spreadsheet would take a signed difference for a formula, so its signs are rewritten."""
    frame = frame.map(lambda cell: _unsigned(cell) if re.match(r"[-+][0-9]", str(cell)) else cell)
    return frame.reset_index(names=frame.index.name or " ", allow_duplicates=True)


def _unsigned(difference: str) -> str:
    return difference.replace("+", "").replace("-", "\N{MINUS SIGN}")


def _describe(model: Any) -> str:
    with sklearn.config_context(print_changed_only=False):
        return (
            clone(model).__repr__(N_CHAR_MAX=10_000)
            if isinstance(model, sklearn.base.BaseEstimator)
            else repr(model)
        )

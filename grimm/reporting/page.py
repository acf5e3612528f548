"""The page that holds the report's tables and figures."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import pyarrow as pa
from jinja2 import Environment, StrictUndefined, Template

from grimm.base.arrays import codes
from grimm.core.version import Version
from grimm.evaluation.results import Evaluation
from grimm.evaluation.table1 import EXTERNAL_SAMPLE, FEWEST_SAMPLED
from grimm.evaluation.truth import Truth
from grimm.reporting import diff_wording, score_figures, split_figures, tables, wording
from grimm.reporting.contents import Report, Sibling, gather, label_support
from grimm.schemas.engine import Engine
from grimm.similarity import Search


def report_page(
    version: Version,
    nearest: pa.Table,
    engine: Engine,
    *,
    evaluations: Sequence[Evaluation],
    changes: dict[str, Any] | None,
    siblings: Sequence[Sibling],
    externals: Mapping[str, Truth],
    search: Search,
) -> str:
    """The page's HTML, from the version, its nearest-train table and the engine that found it.

    `changes` is the summary of the diff from the previous version.
    `siblings` are the versions of the same release, this one included. Those with the same
    proteins give the threshold sweep and the random split to compare with.
    """
    contents = gather(
        version,
        nearest,
        engine,
        evaluations=evaluations,
        changes=changes,
        siblings=siblings,
        externals=externals,
        search=search,
    )
    return _render(contents)


def _render(contents: Report) -> str:
    record, proteins = contents.version.record, contents.version.proteins
    settings = record.recipe.model_dump(exclude_none=True) | {"identity": record.recipe.identity}
    return _template().render(
        contents=contents,
        record=record,
        wording=wording,
        diff_wording=diff_wording,
        tables=tables,
        split_figures=split_figures,
        score_figures=score_figures,
        support=label_support(proteins["labels"], codes(proteins["cluster"])[0]),
        recipe={name: _setting(value) for name, value in settings.items()},
        fewest_sampled=FEWEST_SAMPLED,
        external_sample=EXTERNAL_SAMPLE,
    )


def _template() -> Template:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["base64"] = lambda text: b64encode(text.encode()).decode()
    return environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))


def _setting(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(value) or "all"
    return str(value).lower() if isinstance(value, bool | None) else str(value)

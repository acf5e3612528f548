"""The page that holds the report's tables and figures."""

import hashlib
import zlib
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from importlib.resources import files
from threading import Lock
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

# Pages are written by several threads, and only the first should pack Plotly.
_PREPARING = Lock()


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
    with _PREPARING:
        template, scripts = _template(), _scripts()
    return template.render(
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
        scripts=scripts,
    )


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))


@dataclass(frozen=True)
class _Scripts:
    draw: str
    packed_plotly: str
    """Gzipped and in base64, which makes the page less than half as large."""
    plotly_licence: str
    digests: list[str]
    """Of the two scripts. The page lets no other run."""


@cache
def _scripts() -> _Scripts:
    from plotly.offline import get_plotlyjs

    plotly = get_plotlyjs().encode()
    draw = files(__package__).joinpath("draw.js").read_text("utf-8")
    licences = [file for file in distribution("plotly").files or () if file.name == "LICENSE.txt"]
    digests = [hashlib.sha256(script).digest() for script in (draw.encode(), plotly)]
    return _Scripts(
        draw=draw,
        # Not gzip, whose header would name the operating system and so change dvc.lock.
        packed_plotly=b64encode(zlib.compress(plotly, 4)).decode(),
        plotly_licence="".join(file.read_text("utf-8") for file in licences),
        digests=[b64encode(digest).decode() for digest in digests],
    )


def _setting(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(value) or "all"
    return str(value).lower() if isinstance(value, bool | None) else str(value)

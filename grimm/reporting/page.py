"""The pages about a version and about a project."""

from base64 import b64encode
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from grimm.base.arrays import codes
from grimm.evaluation.table1 import EXTERNAL_SAMPLE, FEWEST_SAMPLED
from grimm.reporting import diff_wording, score_figures, split_figures, tables, wording
from grimm.reporting.contents import Report, label_support
from grimm.reporting.overview import Overview


def report_page(contents: Report) -> str:
    record, proteins = contents.version.record, contents.version.proteins
    settings = record.recipe.model_dump(exclude_none=True) | {"identity": record.recipe.identity}
    return _template("page.html").render(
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


def project_page(overview: Overview) -> str:
    return _template("project.html").render(
        overview=overview, wording=wording, diff_wording=diff_wording
    )


def _template(name: str) -> Template:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda text: b64encode(text.encode()).decode()
    return environment.get_template(name)


def _setting(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(value) or "all"
    return str(value).lower() if isinstance(value, bool | None) else str(value)

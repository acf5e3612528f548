"""The commands that dvc.yaml runs."""

from typing import TYPE_CHECKING

import typer

from grimm.base.errors import GrimmError
from grimm.cli.app import app

if TYPE_CHECKING:
    from grimm.project.layout import Project, Slot

stage = typer.Typer(help="Run one stage of dvc.yaml.", rich_markup_mode=None)
app.add_typer(stage, name="stage", hidden=True)


def project_with(release: str | None = None, recipe: str | None = None) -> "Project":
    from grimm.project.layout import Project

    project = Project.find()
    for name, listed in ((release, project.params.releases), (recipe, project.params.recipes)):
        if name and name not in listed:
            raise GrimmError(f"params.yaml does not list '{name}'")
    return project


def project_and_slot(recipe: str, release: str) -> tuple["Project", "Slot"]:
    from grimm.project.layout import Slot

    return project_with(release, recipe), Slot(recipe, release)


@stage.command()
def download(release: str) -> None:
    from grimm.pipeline.stages import download_release

    download_release(project_with(release), release)


@stage.command()
def release(release: str) -> None:
    from grimm.pipeline.stages import build_release

    build_release(project_with(release), release)


@stage.command()
def parents(release: str) -> None:
    from grimm.pipeline.stages import note_parents

    note_parents(project_with(release), release)


@stage.command()
def version(recipe: str, release: str) -> None:
    from grimm.pipeline.stages import build_version

    build_version(*project_and_slot(recipe, release))


@stage.command()
def nearest(recipe: str, release: str) -> None:
    from grimm.pipeline.stages import build_nearest

    build_nearest(*project_and_slot(recipe, release))


@stage.command()
def external(name: str) -> None:
    from grimm.pipeline.baselines import note_external

    note_external(project_with(), name)


@stage.command()
def externals() -> None:
    from grimm.pipeline.baselines import list_externals

    list_externals(project_with())


@stage.command()
def baseline(release: str) -> None:
    from grimm.pipeline.baselines import build_baselines

    build_baselines(project_with(release), release)


@stage.command()
def report(release: str) -> None:
    from grimm.pipeline.reports import build_reports

    build_reports(project_with(release), release)


@stage.command()
def catalog() -> None:
    from grimm.pipeline.catalog import finish_catalog

    finish_catalog(project_with())

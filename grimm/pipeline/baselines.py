"""The stages that check the external test sets, and run and score the homology baseline."""

from pathlib import Path

from grimm.base.errors import GrimmError
from grimm.base.files import sha256, whole_folder, write_json
from grimm.project.layout import Project, Slot

INDEX = "_index.json"


def _external_folder(project: Project) -> Path:
    return project.data / "baselines" / "_external"


def note_external(project: Project, name: str) -> None:
    """DVC takes no list of files as a dependency, so later stages depend on these notes' folder."""
    from grimm.evaluation.truth import read_truth

    if name not in project.params.external:
        raise GrimmError(f"params.yaml does not list '{name}'")
    path = project.root / project.params.external[name]
    proteins = len(read_truth(path, sequences=True).proteins)
    note = {"proteins": proteins, "sha256": sha256(path)}
    write_json(_external_folder(project) / f"{name}.json", note)


def list_externals(project: Project) -> None:
    """Make that folder exist, and hold no note of a set that is gone."""
    folder, names = _external_folder(project), list(project.params.external)
    write_json(folder / INDEX, names)
    for path in folder.glob("*.json"):
        if path.name != INDEX and path.stem not in names:
            path.unlink()


def build_baselines(project: Project, release: str) -> None:
    from grimm.baselines.predict import write_predictions
    from grimm.pipeline.stages import check_algorithm
    from grimm.project.scores import baseline_file, baseline_folder, rounded, write_evaluation
    from grimm.workflows.baseline import scored_homology
    from grimm.workflows.subject import Subject

    check_algorithm(project, "score")
    headlines = {}
    with whole_folder(baseline_folder(project, release)) as draft:
        write_json(draft / INDEX, project.params.assessed)  # DVC keeps no empty folder
        for slot in (Slot(recipe, release) for recipe in project.params.assessed):
            if scored := scored_homology(Subject(slot.name, project=project.root)):
                predictions, evaluation = scored
                write_predictions(draft / f"{slot.recipe}.tsv", predictions)
                write_evaluation(draft / baseline_file(project, slot).name, evaluation)
                headlines[slot.recipe] = {
                    n: evaluation.value(n) for n in ("weighted_f1", "micro_f1")
                }
    write_json(project.data / "scores" / f"homology_{release}.json", rounded(headlines))

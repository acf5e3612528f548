"""A version made ready for scoring, with what its project adds to it."""

from collections.abc import Mapping
from functools import cache

from grimm.api.locate import Located, PathLike, VersionLike, load, locate
from grimm.base.arrays import Ints
from grimm.core.imported import with_folds
from grimm.core.version import Version
from grimm.evaluation.nearest import nearest_in_earlier, search_for
from grimm.evaluation.scoring import Benchmark
from grimm.evaluation.target import Target
from grimm.evaluation.truth import Truth, read_externals
from grimm.project.layout import external_files
from grimm.similarity import Search


def locate_scorable(version: VersionLike, project: PathLike | None) -> Located:
    located = locate(version, project)
    located.version.refuse_if_coding()
    return located


def trained_version(
    version: Version, trained_on: VersionLike | None, project: PathLike | None
) -> Version:
    trained = load(trained_on, project=project) if trained_on else version
    return version if trained.digest == version.digest else with_folds(trained, version.folds)


def externals_of(located: Located, given: Mapping[str, PathLike] | None) -> dict[str, Truth]:
    return read_externals(external_files(located.project, given), located.version)


def benchmark_of(
    located: Located,
    target: Target,
    trained: Version,
    folds: Ints,
    externals: Mapping[str, Truth],
    search: Search | None,
) -> Benchmark:
    version = located.version
    # Loading a release's index takes time, and the stored nearest-train table needs none.
    needs_search = trained is not version or externals
    searching = located.search(search) if needs_search else search_for(version, search)
    nearest = cache(
        lambda: (
            located.nearest(search)[0]
            if trained is version
            else nearest_in_earlier(trained, version, folds, searching)
        )
    )
    if trained is not version:
        nearest()  # it refuses a version that the earlier one has seen
    return Benchmark(target, version, trained, folds, nearest, externals, searching)

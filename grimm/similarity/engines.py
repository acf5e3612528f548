"""An engine's prefilter proposes candidates; `align` then decides, the same for all engines."""

import shlex
import shutil
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from grimm.base.errors import GrimmError
from grimm.schemas.engine import Engine
from grimm.similarity.goals import Shard
from grimm.similarity.molecules import PEPTIDE_BELOW, RULE, MoleculeKind
from grimm.similarity.pairs import SLACK, Array, as_ceiling, pack
from grimm.similarity.patterns import Patterns
from grimm.similarity.sequences import Sequences
from grimm.similarity.settings import Search

# The size of a set is its residues, plus this much a sequence for the fixed cost of a pair.
SEQUENCE_OVERHEAD = 50
# builtin is the default up to this product of sizes: about 3,500 proteins among themselves.
# benchmarks/constants.py gives the seconds of either --engine on a table of that size.
BUILTIN_WORK = 1.2e12


class Prefilter(ABC):
    record: Engine
    # To tune the next three, run benchmarks/constants.py, which gives the peak memory too.
    largest_block: int  # as a size
    bytes_per_residue: int  # of a block, while a shard runs
    # A sequence counts as this long at least, since a shard's memory also grows with its pairs.
    smallest_size = 200
    has_threads = False
    parts = 1  # how many shards share the work on the same pairs

    @property
    def spanning_block(self) -> float:
        """The size of a block in a search for clusters. Its links depend on it, so it is fixed."""
        return self.largest_block / 8

    @abstractmethod
    def candidates(self, shard: Shard) -> Iterator[Array]:
        """Batches of candidates with one end in each block. A goal that a first look can partly
        settle may get a pair again in a later batch; any other gets each pair once.

        Whether a pair is proposed, and its ceiling, may depend on its two sequences and on nothing
        else. Only pairs that the shard's goal does not want may be left out.
        """


class Builtin(Prefilter):
    """Proposes every related pair."""

    record = Engine("builtin", "3", exhaustive=True, rule=RULE)
    largest_block = 400_000
    bytes_per_residue = 100

    def candidates(self, shard: Shard) -> Iterator[Array]:
        from grimm.similarity.kernels.screen import screened

        return screened(shard)


class Seeded(Prefilter):
    """Proposes the pairs that share seeds or many words."""

    record = Engine("seeded", "9", exhaustive=False, rule=RULE)
    largest_block = 40_000_000
    bytes_per_residue = 28
    smallest_size = 400

    def __init__(self, patterns: Patterns) -> None:
        self.patterns = patterns

    def candidates(self, shard: Shard) -> Iterator[Array]:
        from grimm.similarity.kernels.seeded import seeded

        return seeded(shard, self.patterns)


def slack(engine: Engine, threshold: float) -> float:
    """How far below a threshold a ceiling must be to rule a link out."""
    if engine.name != "seeded":
        return 0
    # Its ceilings are likely, not certain, and are calibrated down to this identity.
    return SLACK if threshold >= 0.3 else 1


def sizes(sequences: Sequences) -> Array:
    return sequences.lengths + SEQUENCE_OVERHEAD


def work(sequences: Sequences, queries: Array | None = None, targets: Array | None = None) -> float:
    """The cells in all pairs of a query and a target, each pair counted once. Default: all."""
    size = sizes(sequences) * sequences.molecule.strand_count**0.5
    if queries is None or targets is None:
        return float(size.sum() ** 2 / 2)
    return float(size[queries].sum() * size[targets].sum() - size[queries & targets].sum() ** 2 / 2)


# Below the 36 to 50 that the rule asks, since a program's alignment may fall short of the best.
# To tune it and COMMONEST_SHARE, run benchmarks/constants.py with --engine diamond or mmseqs.
PROPOSED_BITS = 30
COMMONEST_SHARE = 0.3  # of one letter; DIAMOND ignores seeds of low complexity
LONGEST = 30_000  # MMseqs2 counts diagonals in 16 bits


class Program(Prefilter):
    """An engine that runs MMseqs2 or DIAMOND."""

    name: str
    install: str
    largest_block = 10_000_000
    bytes_per_residue = 200
    has_threads = True

    def __init__(self) -> None:
        version = self.call("version").split()
        self.record = Engine(self.name, (version or ["unknown"])[-1], exhaustive=False, rule=RULE)

    @abstractmethod
    def search(self, queries: Path, targets: Path, hits: Path, shard: Shard) -> None:
        """Write every hit's query, target and bits, with no cut that depends on the set's size."""

    def candidates(self, shard: Shard) -> Iterator[Array]:
        from grimm.similarity.kernels.ceilings import most_identical
        from grimm.similarity.kernels.screen import screened

        lengths = shard.sequences.lengths
        # The programs lose peptides, giants and repeats, so all pairs of those are scored.
        usual = (lengths >= PEPTIDE_BELOW) & (lengths <= LONGEST) & ~_repetitive(shard.sequences)
        yield from screened(shard, either=~usual)
        # Two short sequences can be related by their identical positions alone.
        is_short = lengths < shard.sequences.molecule.patterns.all_pairs_below
        yield from screened(shard, among=usual & is_short)
        rows = np.flatnonzero(usual)
        first, second = rows[rows < shard.first_end], rows[rows >= shard.second]
        if len(first) and len(second):
            # Either direction may miss a pair, and which is which must not matter.
            directions = [(first, second), (second, first)] if shard.second else [(first, second)]
            found = []
            for queries, targets in directions:
                sides = shard.sequences.take(queries), shard.sequences.take(targets)
                with tempfile.TemporaryDirectory(prefix="grimm-") as folder:
                    query_file, target_file, hits = _write_inputs(Path(folder), *sides)
                    self.search(query_file, target_file, hits, shard)
                    x, y, bits = self.read(hits, *sides, figures=1)
                x, y = queries[x], targets[y]
                codes = np.maximum(x, y) * len(lengths) + np.minimum(x, y)
                found.append(
                    codes[(bits >= PROPOSED_BITS) & (x != y) & ~(is_short[x] & is_short[y])]
                )
            a, b = np.divmod(np.unique(np.concatenate(found)), len(lengths))
            common = most_identical(shard.sequences, a, b)
            yield pack(a, b, as_ceiling(common, np.minimum(lengths[a], lengths[b])))

    def call(self, *arguments: object) -> str:
        if not shutil.which(self.name):
            raise GrimmError(f"the engine {self.name} is not installed: {self.install}")
        command = [self.name, *map(str, arguments)]
        try:
            process = subprocess.run(
                command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
            )
        except OSError as error:
            raise GrimmError(f"cannot run {shlex.join(command)}: {error}") from None
        if code := process.returncode:
            cause = f"exited with {code}" if code > 0 else f"was killed by signal {-code}"
            hint = " (out of memory? set a lower GRIMM_MEMORY_GB)" if code == -9 else ""
            output = "\n".join(process.stdout.strip().splitlines()[-5:])[-1000:]
            raise GrimmError(f"{self.name} {cause}{hint}: {shlex.join(command)}\n{output}")
        return process.stdout

    def read(self, hits: Path, queries: Sequences, targets: Sequences, figures: int) -> list[Array]:
        """The columns of a file of hits: query row, target row and some figures."""
        types = {"query": "int64", "target": "int64"} | dict.fromkeys("xyz"[:figures], "float64")
        try:
            if not hits.stat().st_size:
                return [np.zeros(0, dtype) for dtype in types.values()]
            table = pyarrow.csv.read_csv(
                hits,
                pyarrow.csv.ReadOptions(column_names=list(types)),
                pyarrow.csv.ParseOptions(delimiter="\t"),
                pyarrow.csv.ConvertOptions(column_types=types, null_values=[]),
            )
        except (OSError, pa.ArrowInvalid) as error:
            raise GrimmError(f"cannot read the hits of {self.name}: {error}") from None
        columns = [column.to_numpy() for column in table.columns]
        for rows, side in zip(columns, (queries, targets), strict=False):
            if len(unknown := rows[(rows < 0) | (rows >= len(side))]):
                raise GrimmError(f"{self.name} reported the unknown sequence {unknown[0]}")
        return columns


def _repetitive(sequences: Sequences) -> Array:
    counts = (
        np.add.reduceat(sequences.residues == letter, sequences.starts[:-1], dtype=np.int32)
        for letter in range(len(sequences.molecule.alphabet))
    )
    return np.max(list(counts), axis=0) > COMMONEST_SHARE * sequences.lengths


def _write_inputs(folder: Path, queries: Sequences, targets: Sequences) -> tuple[Path, Path, Path]:
    """Sequences go by row number, so that no program sees, or rewrites, an identifier."""
    paths = folder / "queries.fasta", folder / "targets.fasta", folder / "hits.tsv"
    for path, side in zip(paths, (queries, targets), strict=False):
        path.write_bytes("".join(f">{n}\n{s}\n" for n, s in enumerate(side.letters())).encode())
    return paths


class Diamond(Program):
    name = "diamond"
    install = "apt install diamond-aligner, or conda install -c bioconda diamond"

    def search(self, queries: Path, targets: Path, hits: Path, shard: Shard) -> None:
        self.call(
            *("blastp", "--query", queries, "--db", targets, "--out", hits),
            *("--tmpdir", hits.parent, "--threads", shard.threads, "--min-score", PROPOSED_BITS),
            *("--very-sensitive", "--max-target-seqs", 0, "--no-ranking", "--algo", 0),
            *("--masking", 0, "--motif-masking", 0, "--comp-based-stats", 0, "--dbsize", 10**6),
            *("--ignore-warnings", "--quiet", "--outfmt", 6, "qseqid", "sseqid", "bitscore"),
        )


class Mmseqs(Program):
    name = "mmseqs"
    install = "apt install mmseqs2, or conda install -c bioconda mmseqs2"

    def search(self, queries: Path, targets: Path, hits: Path, shard: Shard) -> None:
        # It has no cut by score, so the E-value is set where no hit of PROPOSED_BITS can exceed it.
        lengths = shard.sequences.lengths
        e_value = 10.0 * lengths.max() * lengths.sum() / 2**PROPOSED_BITS
        self.call(
            *("easy-search", queries, targets, hits, hits.parent, "--dbtype", 1, "-v", 1),
            *("--threads", shard.threads, "--max-seqs", len(lengths), "-e", f"{e_value:.3e}"),
            *("-s", 7.5, "-k", 6, "--mask", 0, "--comp-bias-corr", 0, "--alignment-mode", 1),
            *("--format-output", "query,target,bits"),
        )

    def own_hits(self, queries: Sequences, targets: Sequences, search: Search) -> pa.Table:
        """What `easy-search` reports with its defaults, but for the cap on hits."""
        query = target = identical = columns = bits = np.zeros(0, int)
        if len(queries) and len(targets):
            with tempfile.TemporaryDirectory(prefix="grimm-") as folder:
                *inputs, hits = _write_inputs(Path(folder), queries, targets)
                self.call(
                    *("easy-search", *inputs, hits, folder, "--dbtype", 1, "-v", 1, "-a", 1),
                    *("--threads", search.thread_budget(), "--max-seqs", len(targets)),
                    *("--format-output", "query,target,nident,alnlen,bits"),
                )
                query, target, identical, columns, bits = self.read(hits, queries, targets, 3)
        shorter = np.minimum(queries.lengths[query], targets.lengths[target])
        figures = {"identity": identical / shorter, "local_identity": identical / columns}
        return pa.table({"query": query, "target": target, **figures, "bits": bits.astype(float)})


def choose(name: str | None, cells: float, molecule: MoleculeKind) -> Prefilter:
    if name == "builtin" or (name is None and cells <= BUILTIN_WORK):
        return Builtin()
    if name in ("seeded", None):
        return Seeded(molecule.patterns)
    if molecule.name != "protein":
        raise GrimmError(f"the engine {name} is for proteins: choose builtin or seeded")
    return Mmseqs() if name == "mmseqs" else Diamond()

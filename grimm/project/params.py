"""Read and edit params.yaml."""

import io
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from grimm.base.errors import GrimmError
from grimm.base.files import write_text
from grimm.core import old_formats
from grimm.core.records import first_fault
from grimm.schemas.params import Params

PARAMS = "params.yaml"


def _yaml() -> YAML:
    """The parser that DVC uses, in the mode that keeps comments and quotes."""
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 1000
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def read_document(path: Path) -> Any:
    try:
        return _yaml().load(path.read_bytes())
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        raise GrimmError(f"{path}, line {line}: not valid YAML: {error.problem}") from None
    except (YAMLError, ValueError, RecursionError) as error:
        raise GrimmError(f"{path}: not valid YAML: {error}") from None


def check_document(path: Path, document: Any) -> Params:
    try:
        return Params.model_validate(document)
    except ValidationError as error:
        keys, cause = first_fault(error)
    place, node = str(path), document
    with suppress(AttributeError, LookupError, TypeError):
        for key in keys:
            place = f"{path}, line {node.lc.key(key)[0] + 1}"
            node = node[key]
    raise GrimmError(": ".join(filter(None, [place, ".".join(map(str, keys)), cause])))


def read_params(path: Path, pipeline: int) -> Params:
    return check_document(path, old_formats.params(read_document(path), pipeline))


def document_text(document: Any) -> str:
    text = io.StringIO()
    _yaml().dump(document, text)
    return text.getvalue()


def write_document(path: Path, document: Any) -> None:
    check_document(path, document)
    write_text(path, document_text(document))

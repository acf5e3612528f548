"""Drive git and DVC in a test's project."""

import re
import subprocess

from ruamel.yaml import YAML


def run(folder, *command, ok=True):
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    output = done.stdout + done.stderr
    assert (done.returncode == 0) == ok, output
    assert "Traceback" not in output, output
    return output


def git(folder, *arguments):
    return run(folder, "git", "-c", "user.name=t", "-c", "user.email=t@example.org", *arguments)


def dvc(folder, *arguments, ok=True):
    return run(folder, "dvc", *arguments, ok=ok)


def stages_run(output):
    return set(re.findall(r"Running stage '(.*)':", output))


def versions_split(output):
    return set(re.findall(r"^Splitting (\w+)", output, re.M))


def set_params(folder, **sections):
    params = YAML().load(folder / "params.yaml")
    params.update(sections)
    YAML().dump(params, folder / "params.yaml")


def file_bytes(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}

"""Long work shows itself on a terminal, and nowhere else."""

import sys
import time

import pytest

import grimm
from grimm.base import progress


@pytest.mark.parametrize("on_terminal", [True, False])
def test_slow_work_without_a_bar_gives_signs_of_life(cli, monkeypatch, on_terminal):
    def slow(*_, **__):
        time.sleep(0.3)
        raise grimm.GrimmError("stopped")

    monkeypatch.setattr(progress, "FIRST_SIGN_SECONDS", 0.01)
    monkeypatch.setattr(type(sys.stderr), "isatty", lambda _: on_terminal, raising=False)
    monkeypatch.setattr(grimm, "verify", slow)
    ran = cli("verify", "anything", code=2)
    assert ("Still working" in ran.err) == on_terminal
    assert ran.err.endswith("error: stopped\n")

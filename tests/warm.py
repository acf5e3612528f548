"""Start `grimm`, `dvc` and `python` as forks of a process that has done their imports.

The tests run hundreds of short commands, and imports are most of what each costs. A fork is still
a process of its own, with the caller's arguments, streams, folder, environment and process group.
What only a new interpreter shows, such as its hash seed or a missing import, is tested through
`sys.executable` and by `.ci/try-wheel`. `pytest --cold` starts every command that way.
"""

import atexit
import gc
import json
import os
import pkgutil
import runpy
import select
import shlex
import socket
import subprocess
import sys
import tempfile
import traceback
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from socketserver import BaseRequestHandler, ForkingMixIn, UnixStreamServer

PROGRAMS = {"python": "", "grimm": "-m grimm", "dvc": "-m dvc"}
# What DVC and GRIMM import only once they are at work.
LIBRARIES = (
    "dvc.cli.parser dvc.repo.index dvc.parsing dvc_render flatten_dict networkx pyparsing "
    "scmrepo.git pandera.pyarrow pyarrow.dataset"
)
# Stands in for the command, and ends as the command did.
CLIENT = """
import json, os, socket, sys
with socket.socket(socket.AF_UNIX) as server:
    server.connect(sys.argv[1])
    socket.send_fds(server, [b"."], [0, 1, 2])
    request = [sys.argv[2:], os.getcwd(), dict(os.environ), os.getpgrp()]
    server.sendall(json.dumps(request).encode() + b"\\n")
    code = int(server.makefile().read())
os.kill(os.getpid(), -code) if code < 0 else sys.exit(code)
"""


@contextmanager
def warm_programs():
    """Yield a folder to put first on PATH."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{folder}/socket")
        listener.listen()
        client = shlex.join([sys.executable, "-IS", "-c", CLIENT, address])
        for name, arguments in PROGRAMS.items():
            Path(folder, name).write_text(f'#!/bin/sh\nexec {client} {arguments} "$@"\n')
            Path(folder, name).chmod(0o700)
        command = [sys.executable, "-P", __file__, str(listener.fileno())]
        with subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()]):
            listener.close()
            yield folder


class Command(BaseRequestHandler):
    def handle(self):
        streams = socket.recv_fds(self.request, 1, 3)[1]
        arguments, folder, environment, group = json.loads(self.request.makefile().readline())
        if child := os.fork():
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            with suppress(BrokenPipeError):  # the caller was killed too
                self.request.sendall(b"%d" % code)
            return
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        os.setpgid(0, group)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        code = exit_code(arguments)
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)


def exit_code(arguments):
    """Do what Python does with these arguments."""
    try:
        match arguments:
            case ["-m", module, *rest]:
                sys.argv = [module, *rest]
                runpy.run_module(module, run_name="__main__")
            case ["-c", code, *rest]:
                sys.argv = ["-c", *rest]
                exec(code, {"__name__": "__main__"})
            case _:
                os.execv(sys.orig_argv[0], [sys.orig_argv[0], *arguments])
    except SystemExit as stop:
        if not isinstance(stop.code, str):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def import_everything():
    import numba

    import grimm

    for module in pkgutil.walk_packages(grimm.__path__, "grimm."):
        if module.name.split(".")[1] in ("cli", "project", "api", "similarity"):
            import_module(module.name)
    for name in LIBRARIES.split():
        import_module(name)
    numba.njit(lambda: 0)()  # Numba sets itself up on the first call
    gc.freeze()


class Server(ForkingMixIn, UnixStreamServer):
    pass


def serve(listener):
    """Import once the first command comes, and stop when the tests close our input."""
    server = Server(listener.getsockname(), Command, bind_and_activate=False)
    server.socket = listener
    # `grimm repro` and `grimm upgrade` start DVC through this.
    sys.executable = str(Path(listener.getsockname()).with_name("python"))
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        if "grimm" not in sys.modules:
            import_everything()
        server.handle_request()
        server.collect_children()
    os._exit(0)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))

"""Starting `streammahal` from a server that has imported it already, which saves a second each time."""

import multiprocessing
import os
import sys

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "streammahal.cli.main",
        "streammahal.kafka.source",
        "streammahal.kafka.group",
        "streammahal.runs.watched",
    ]
)


class Forked:
    """The part of `subprocess.Popen` that the tests use. `stdout` and `stderr` are open files."""

    def __init__(self, command, stdout, stderr, env):
        arguments = command[command.index("streammahal") :], stdout.name, stderr.name, env
        self._process = _CONTEXT.Process(target=_run, args=arguments, daemon=True)
        self._process.start()

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self._process.pid, number)

    def kill(self):
        self._process.kill()

    def wait(self):
        self._process.join()


def _run(arguments, stdout, stderr, env):
    from streammahal.cli.main import main

    for number, path in (1, stdout), (2, stderr):
        os.dup2(os.open(path, os.O_WRONLY), number)
    sys.stdout, sys.stderr = os.fdopen(1, "w", closefd=False), os.fdopen(2, "w", 1, closefd=False)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = arguments
    main()

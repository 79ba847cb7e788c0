import sys
from typing import Any

from .. import __version__
from ..errors import OstecError
from ..failures import explain
from ..serving import Progress, Server


class Worker(Server):
    """Imports nothing heavy until the first job, so that it is listening from its first moment."""

    _engine = None

    def perform(self, kind: str, arguments: dict[str, Any], progress: Progress) -> dict[str, Any]:
        from .jobs import MODEL_JOBS, PLAIN_JOBS

        if kind in PLAIN_JOBS:
            return PLAIN_JOBS[kind](progress, **arguments)
        if self._engine is None:
            progress("Loading the engine", 0, 1)
            from ..pipeline.engine import Engine

            self._engine = Engine()
        return MODEL_JOBS[kind](self._engine, progress, **arguments)

    def explain(self, error: Exception) -> OstecError:
        if isinstance(error, ImportError):
            return OstecError("no_engine", f"The engine is incomplete: {error}.", "Install it again.")
        return explain(error)

    def rest(self) -> None:
        if self._engine is not None:
            self._engine.release_networks()


if __name__ == "__main__":
    with open(sys.argv[1], "ab") as events:
        Worker(events).serve(__version__)

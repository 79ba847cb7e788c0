"""One piece of work in another process. It ends exactly once, and only ever inside `poll`."""

import time
from collections.abc import Callable
from enum import Enum
from itertools import chain, repeat
from typing import Any

from .process import Process
from .shared import errors

CANCEL_SECONDS = 1.5  # then the process is killed, and the next job starts another
WAIT_SECONDS = 0.02
SHORT_WAIT_SECONDS, SHORT_WAIT_COUNT = 0.005, 100  # for the first polls, within which a refit ends


class State(Enum):
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Job:
    def __init__(self, number: int, start: Callable[[], Process], patience: float) -> None:
        """`start` hands the work to a process, which counts as hung after `patience` seconds without an event."""
        self.state = State.RUNNING
        self.stage, self.progress = "Starting", 0.0
        self.result: dict[str, Any] = {}
        self.error: errors.OstecError | None = None
        self._number, self._patience = number, patience
        self._silence, self._polled = 0.0, time.monotonic()
        self._deadline: float | None = None
        self._start = start  # keeps its session, and so the process, alive while only the job is held
        try:
            self._process = start()
        except errors.OstecError as error:
            self._end(State.FAILED, error)

    @property
    def running(self) -> bool:
        return self.state is State.RUNNING

    def poll(self) -> State:
        """Catch up with the process, without waiting for it."""
        if not self.running:
            return self.state
        now = time.monotonic()
        self._silence += min(now - self._polled, 1.0)  # a laptop that slept has not hung
        self._polled = now
        try:
            for event in self._process.read():
                if self.running and event["job"] == self._number:
                    self._take(event)
        except errors.OstecError as error:
            self._give_up(error.code, error.cause, error.remedy)
        except (OSError, ValueError, LookupError, TypeError):
            self._give_up("engine_garbled", "The engine's answer cannot be read.", self._remedy)
        if self._silence > self._patience or (self._deadline is not None and now > self._deadline):
            self._give_up("engine_hung", f"The engine was silent for {self._patience:.0f} seconds.", self._remedy)
        return self.state

    def cancel(self) -> None:
        """From here on the job can only end as cancelled. Keep polling until it has."""
        if self.running and self._deadline is None:
            self.stage, self._deadline = "Cancelling", time.monotonic() + CANCEL_SECONDS
            self._process.send(command="cancel", job=self._number)

    def wait(self, on_poll: Callable[["Job"], None] | None = None) -> dict[str, Any]:
        """Block until the end, and give the result or raise the error. An interrupt cancels the job."""
        delays = chain(repeat(SHORT_WAIT_SECONDS, SHORT_WAIT_COUNT), repeat(WAIT_SECONDS))
        try:
            while self.poll() is State.RUNNING:
                if on_poll:
                    on_poll(self)
                time.sleep(next(delays))
        finally:
            self.cancel()
            while self.poll() is State.RUNNING:
                time.sleep(WAIT_SECONDS)
        if self.error:
            raise self.error
        return self.result

    @property
    def _remedy(self) -> str:
        return f"Try again. If it happens again, see {self._process.log}."

    def _take(self, event: dict[str, Any]) -> None:
        self._silence = 0.0
        match event["event"]:
            case "progress":
                if self._deadline is None:
                    self.stage, self.progress = str(event["stage"]), min(event["done"] / max(event["total"], 1), 1.0)
            case "done":
                self.result = dict(event["result"])
                self._end(State.DONE, None)
            case "failed":
                self._end(State.FAILED, errors.OstecError(event["code"], event["cause"], event["remedy"]))
            case "cancelled":
                self._end(State.CANCELLED, None)
            case other:
                raise ValueError(other)

    def _give_up(self, code: str, cause: str, remedy: str) -> None:
        if self.running:
            self._process.kill()
            self._end(State.FAILED, errors.OstecError(code, cause, remedy))

    def _end(self, state: State, error: errors.OstecError | None) -> None:
        if state is State.CANCELLED or self._deadline is not None:
            state, self.result = State.CANCELLED, {}
            error = errors.OstecError("cancelled", "The job was cancelled.", "Start it again when you are ready.")
        self.state, self.error = state, error

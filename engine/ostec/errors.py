"""The errors that users see. Standard library only: the add-on ships this file too."""


class OstecError(Exception):
    """A failure with a known cause, and what the user can do about it."""

    def __init__(self, code: str, cause: str, remedy: str) -> None:
        super().__init__(code, cause, remedy)
        self.code, self.cause, self.remedy = code, cause, remedy

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}"


class Cancelled(Exception):
    """Raised by a progress callback to stop the job."""

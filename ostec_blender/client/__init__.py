"""Install, start, poll and cancel the engine. Standard library only: no bpy, no thread and no port."""

from .installer import Installer
from .job import Job, State
from .shared import errors, protocol, settings
from .worker import Worker

OstecError = errors.OstecError
Settings = settings.Settings

__all__ = ["Installer", "Job", "OstecError", "Settings", "State", "Worker", "protocol"]

"""Many heads, unattended: finding photos, skipping finished ones, running here or on a cluster, and reporting."""

from .inputs import find_jobs
from .report import Outcome, Report
from .run import Local, run_batch

__all__ = ["Local", "Outcome", "Report", "find_jobs", "run_batch"]

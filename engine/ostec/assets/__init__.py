"""The embedded models. Each folder holds its licence."""

from pathlib import Path

ASSETS = Path(__file__).parent

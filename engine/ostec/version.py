"""The release. It equals those in pyproject.toml and addon_manifest.toml."""

VERSION = "0.7.0"

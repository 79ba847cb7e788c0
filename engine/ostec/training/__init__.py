"""The programs that make the embedded models."""

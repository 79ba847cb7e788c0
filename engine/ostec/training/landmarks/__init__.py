"""Labelling photos, rendering heads and training the embedded landmark network on both."""

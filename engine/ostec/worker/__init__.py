"""The process that the add-on talks to: `python -m ostec.worker EVENTS_FILE`."""

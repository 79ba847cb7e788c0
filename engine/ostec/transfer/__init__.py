"""Completion for a mesh that an artist has sculpted, unwrapped again, cropped or made. It runs on the CPU."""

"""OSTeC: filling what the photo never saw by projecting new views into a generator."""

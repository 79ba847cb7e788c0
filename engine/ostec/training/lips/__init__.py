"""Training the lip network."""

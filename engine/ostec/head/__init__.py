"""The morphable head model, its rig and its named regions."""

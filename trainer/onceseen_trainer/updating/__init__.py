"""The parts of an update that the loop puts in order."""

"""Running the loop offline, on a recorded stream or a data set cut into tasks."""

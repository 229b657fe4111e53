"""What the commands print: results on stdout, and the log on stderr."""

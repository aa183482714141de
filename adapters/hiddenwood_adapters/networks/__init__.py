"""pgmpy networks and their files."""

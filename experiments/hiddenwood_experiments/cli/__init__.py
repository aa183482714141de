"""The hiddenwood command."""

"""Statistical checks on arrays: of labels, of rows that were seen before, and of gaps."""

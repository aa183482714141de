"""Design of experiments: which trials a study should run next."""

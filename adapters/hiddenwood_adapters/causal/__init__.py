"""Hidden causes: structures, oracles, learners and studies."""

"""The console script: the adapters' commands, with `reproduce` and `bench` added."""

"""Importers that bring each library's tree models into one flat form."""

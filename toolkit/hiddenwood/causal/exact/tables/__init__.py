"""From a learned function to valid conditional probability tables that compute it."""

"""Which missing value to fetch next for a decision, and what such a policy costs."""

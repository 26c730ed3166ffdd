"""The estimators, which check parameters, call the core and hold its result."""

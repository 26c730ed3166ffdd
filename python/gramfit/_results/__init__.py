"""The result of a fit, and what is computed from it. Nothing here knows of estimators."""

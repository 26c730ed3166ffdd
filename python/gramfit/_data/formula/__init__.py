"""Formulas as data: their syntax, terms and functions. `_data.design` applies them to rows."""

"""A fitted model's inference methods."""


class Inference:
    """Mixed into every model."""

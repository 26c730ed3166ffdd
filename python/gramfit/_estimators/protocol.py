"""scikit-learn's estimator protocol, without depending on scikit-learn."""

from __future__ import annotations

import functools
import inspect
from typing import Any, Self


class Estimator:
    """Parameters are the fields of a dataclass, stored as given and checked by `fit`."""

    @classmethod
    @functools.cache
    def _defaults(cls) -> dict[str, Any]:
        return {name: p.default for name, p in inspect.signature(cls).parameters.items()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters by name. None is an estimator, so `deep` changes nothing."""
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **params: Any) -> Self:
        """Change parameters. They take effect at the next fit."""
        known = self._defaults()
        if unknown := sorted(params.keys() - known.keys()):
            raise ValueError(
                f"{type(self).__name__} has no parameter {unknown[0]!r}; it has {', '.join(known)}"
            )
        for name, value in params.items():
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        changed = (
            f"{name}={getattr(self, name)!r}"
            for name, default in self._defaults().items()
            if repr(getattr(self, name)) != repr(default)
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from . import scikit_learn

        return scikit_learn.tags(self)

    def get_metadata_routing(self) -> Any:
        """Return the metadata that this model asks scikit-learn's meta-estimators for."""
        from . import scikit_learn

        return scikit_learn.requests(self)

    def set_fit_request(self, **aliases: bool | str | None) -> Self:
        """Say which metadata is routed to `fit`, as in ``sample_weight=True``."""
        return self._requesting("fit", aliases)

    def set_partial_fit_request(self, **aliases: bool | str | None) -> Self:
        """As `set_fit_request`, for `partial_fit`."""
        return self._requesting("partial_fit", aliases)

    def set_score_request(self, **aliases: bool | str | None) -> Self:
        """As `set_fit_request`, for `score`."""
        return self._requesting("score", aliases)

    def _requesting(self, method: str, aliases: dict[str, Any]) -> Self:
        from . import scikit_learn

        scikit_learn.set_requests(self, method, aliases)
        return self

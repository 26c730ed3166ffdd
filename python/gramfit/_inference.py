"""A fitted model's inference methods. What they need is imported on first use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from ._arrays import Floats
    from ._base import LinearModel
    from ._summary import Summaries, Summary


class Inference:
    """Mixed into every model."""

    def summary(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        cov: str = "classical",
        groups: Any = None,
        level: float = 0.95,
    ) -> Summary | Summaries:
        """Return the coefficients with their standard errors, tests and intervals, and the fit.

        A penalised model gets its fit and its chosen columns only, since tests would be invalid.
        With several targets, the result holds a summary for each.

        Parameters
        ----------
        X, y, sample_weight : optional
            The data that the model was fitted on, which any `cov` but "classical" needs.
        cov : {"classical", "HC0", "HC1", "HC2", "HC3", "cluster"}, default "classical"
            The HC kinds allow for unequal variances, and "cluster" for dependence within groups.
        groups : array of shape (rows,)
            For "cluster": each row's group, as numbers or text.
        level : float, default 0.95
            Of the confidence intervals.

        Examples
        --------
        >>> from gramfit import LinearRegression
        >>> model = LinearRegression().fit([[1], [2], [3], [4], [5], [6]], [1, 3, 2, 5, 4, 9])
        >>> model.summary().stderr.round(4)
        array([1.455 , 0.3736])
        """
        from ._uncertainty import summarise

        return summarise(cast("LinearModel", self), X, y, sample_weight, cov, groups, level)

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "prediction", *, sample_weight: Any = None
    ) -> tuple[Floats, Floats]:
        """Return the lower and upper limits for each row of X. For least squares only.

        Parameters
        ----------
        level : float, default 0.95
        kind : {"prediction", "confidence"}, default "prediction"
            An interval for a new observation, or for the mean of many.
        sample_weight : array of shape (rows,) or float, default 1
            For "prediction": the new observations' weights, on the scale of the fit's.

        Examples
        --------
        >>> from gramfit import LinearRegression
        >>> model = LinearRegression().fit([[1], [2], [3], [4], [5], [6]], [1, 3, 2, 5, 4, 9])
        >>> [limit.round(3) for limit in model.predict_interval([[7]])]
        [array([2.671]), array([14.529])]
        """
        from ._uncertainty import interval

        return interval(cast("LinearModel", self), X, level, kind, sample_weight)

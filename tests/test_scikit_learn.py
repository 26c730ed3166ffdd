"""The estimators work wherever scikit-learn's do."""

import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import gramfit as gf
from truth import regression

ESTIMATORS = [
    gf.LinearRegression(),
    gf.Ridge(),
    gf.Lasso(),
    gf.ElasticNet(),
    gf.RidgeCV(),
    gf.LassoCV(),
    gf.ElasticNetCV(),
]


@pytest.mark.filterwarnings("ignore::gramfit.CollinearityWarning", "ignore:.*does not inherit")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_check_estimator(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert sum(r["status"] == "passed" for r in results) > 40


def test_pipeline_search_and_clone(rng):
    search = GridSearchCV(make_pipeline(StandardScaler(), gf.Ridge()), {"ridge__alpha": [1e4, 0.1]})
    search.fit(*regression(rng, 100, 3))
    assert repr(clone(search.best_estimator_[-1])) == "Ridge(alpha=0.1)"

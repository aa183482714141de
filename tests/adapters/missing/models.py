"""Small models that fit `crossed` tables exactly."""

from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from xgboost import XGBRegressor

import hiddenwood as hw

QUIET_CATBOOST = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}


def expect(model, X, **options):
    return hw.expect(model, X, **{"density": hw.Mixture(method="em", n_components=8)} | options)


def lightgbm_model(**options):
    unsmoothed = {"min_child_samples": 2, "min_data_per_group": 2, "cat_smooth": 0, "cat_l2": 0}
    return LGBMRegressor(n_estimators=2, learning_rate=1, verbose=-1, **unsmoothed | options)


def xgboost_model(**options):
    return XGBRegressor(
        **{"n_estimators": 2, "learning_rate": 1, "reg_lambda": 0, "enable_categorical": True}
        | options
    )


def histogram_model(**options):
    return HistGradientBoostingRegressor(max_iter=2, learning_rate=1, **options)


def catboost_model():
    return CatBoostRegressor(iterations=20, depth=3, learning_rate=1, **QUIET_CATBOOST)


class Formula:
    """A model that has nothing but `predict`."""

    def __init__(self, function):
        self.predict = function

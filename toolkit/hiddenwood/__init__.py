"""Trees with parts you cannot see: hidden causes and missing inputs.

This is the facade. Each name is imported on first use, so ``import hiddenwood`` stays quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

if TYPE_CHECKING:
    from hiddenwood.errors import HiddenwoodError as HiddenwoodError
    from hiddenwood.errors import HiddenwoodWarning as HiddenwoodWarning
    from hiddenwood.errors import InputError as InputError
    from hiddenwood.errors import OracleError as OracleError
    from hiddenwood.ranges import Range as Range
    from hiddenwood_adapters.causal.analysis.analysis import analyze as analyze
    from hiddenwood_adapters.causal.analysis.comparison import compare as compare
    from hiddenwood_adapters.causal.examples import draw_examples as draw_examples
    from hiddenwood_adapters.causal.learners.control_exp import ControlExp as ControlExp
    from hiddenwood_adapters.causal.learners.control_exp import examples_needed as examples_needed
    from hiddenwood_adapters.causal.learners.frugal import FrugalExp as FrugalExp
    from hiddenwood_adapters.causal.learners.latent import LatentLearner as LatentLearner
    from hiddenwood_adapters.causal.learners.wiring import WiringLearner as WiringLearner
    from hiddenwood_adapters.causal.normalizer import Normalizer as Normalizer
    from hiddenwood_adapters.causal.normalizer import normalize as normalize
    from hiddenwood_adapters.causal.oracles.command import CommandOracle as CommandOracle
    from hiddenwood_adapters.causal.oracles.network import DoOracle as DoOracle
    from hiddenwood_adapters.causal.oracles.table import TableOracle as TableOracle
    from hiddenwood_adapters.causal.structure import Structure as Structure
    from hiddenwood_adapters.causal.structure_files import read_structure as read_structure
    from hiddenwood_adapters.causal.structure_files import write_structure as write_structure
    from hiddenwood_adapters.causal.study.study import Study as Study
    from hiddenwood_adapters.causal.survey import survey as survey
    from hiddenwood_adapters.files.tables.reading import TableFile as TableFile
    from hiddenwood_adapters.files.tables.reading import read_table as read_table
    from hiddenwood_adapters.files.tables.writing import write_table as write_table
    from hiddenwood_adapters.missing.densities.circuit import Circuit as Circuit
    from hiddenwood_adapters.missing.densities.mixture import Mixture as Mixture
    from hiddenwood_adapters.missing.densities.network import NetworkDensity as NetworkDensity
    from hiddenwood_adapters.missing.estimators.expect import expect as expect
    from hiddenwood_adapters.missing.estimators.model import ExpectedModel as ExpectedModel
    from hiddenwood_adapters.missing.estimators.wrappers import (
        ExpectedClassifier as ExpectedClassifier,
    )
    from hiddenwood_adapters.missing.estimators.wrappers import (
        ExpectedRegressor as ExpectedRegressor,
    )
    from hiddenwood_adapters.missing.evaluation.baseline import baseline as baseline
    from hiddenwood_adapters.missing.evaluation.evaluate import evaluate as evaluate
    from hiddenwood_adapters.missing.saving.model_file import load as load
    from hiddenwood_adapters.missing.saving.model_file import save as save
    from hiddenwood_adapters.networks.files import read_network as read_network
    from hiddenwood_adapters.networks.files import write_network as write_network
    from hiddenwood_adapters.predicting import predict_file as predict_file
    from hiddenwood_experiments.causal.reproduction import reproduce_causal as reproduce_causal
    from hiddenwood_experiments.missing.reproduction import reproduce_missing as reproduce_missing

_HOMES = {
    "Circuit": "hiddenwood_adapters.missing.densities.circuit",
    "CommandOracle": "hiddenwood_adapters.causal.oracles.command",
    "ControlExp": "hiddenwood_adapters.causal.learners.control_exp",
    "DoOracle": "hiddenwood_adapters.causal.oracles.network",
    "ExpectedClassifier": "hiddenwood_adapters.missing.estimators.wrappers",
    "ExpectedModel": "hiddenwood_adapters.missing.estimators.model",
    "ExpectedRegressor": "hiddenwood_adapters.missing.estimators.wrappers",
    "WiringLearner": "hiddenwood_adapters.causal.learners.wiring",
    "FrugalExp": "hiddenwood_adapters.causal.learners.frugal",
    "HiddenwoodError": "hiddenwood.errors",
    "HiddenwoodWarning": "hiddenwood.errors",
    "InputError": "hiddenwood.errors",
    "LatentLearner": "hiddenwood_adapters.causal.learners.latent",
    "Mixture": "hiddenwood_adapters.missing.densities.mixture",
    "NetworkDensity": "hiddenwood_adapters.missing.densities.network",
    "Normalizer": "hiddenwood_adapters.causal.normalizer",
    "OracleError": "hiddenwood.errors",
    "Range": "hiddenwood.ranges",
    "Structure": "hiddenwood_adapters.causal.structure",
    "Study": "hiddenwood_adapters.causal.study.study",
    "TableFile": "hiddenwood_adapters.files.tables.reading",
    "TableOracle": "hiddenwood_adapters.causal.oracles.table",
    "analyze": "hiddenwood_adapters.causal.analysis.analysis",
    "baseline": "hiddenwood_adapters.missing.evaluation.baseline",
    "compare": "hiddenwood_adapters.causal.analysis.comparison",
    "draw_examples": "hiddenwood_adapters.causal.examples",
    "evaluate": "hiddenwood_adapters.missing.evaluation.evaluate",
    "examples_needed": "hiddenwood_adapters.causal.learners.control_exp",
    "expect": "hiddenwood_adapters.missing.estimators.expect",
    "load": "hiddenwood_adapters.missing.saving.model_file",
    "normalize": "hiddenwood_adapters.causal.normalizer",
    "predict_file": "hiddenwood_adapters.predicting",
    "read_network": "hiddenwood_adapters.networks.files",
    "write_structure": "hiddenwood_adapters.causal.structure_files",
    "read_structure": "hiddenwood_adapters.causal.structure_files",
    "read_table": "hiddenwood_adapters.files.tables.reading",
    "reproduce_causal": "hiddenwood_experiments.causal.reproduction",
    "reproduce_missing": "hiddenwood_experiments.missing.reproduction",
    "save": "hiddenwood_adapters.missing.saving.model_file",
    "survey": "hiddenwood_adapters.causal.survey",
    "write_network": "hiddenwood_adapters.networks.files",
    "write_table": "hiddenwood_adapters.files.tables.writing",
}

if not TYPE_CHECKING:  # type checkers see the imports above, and so catch a mistyped name
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'hiddenwood' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]

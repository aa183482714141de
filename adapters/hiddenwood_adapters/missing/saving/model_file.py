"""The file of a saved model: arrays in the safetensors format, with JSON in its header.

Nothing is pickled, so opening a file runs no code. `contents.py` says what the arrays and the JSON
hold, and a checksum covers both.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood_adapters.aliases import Model
from hiddenwood_adapters.files.atomic import PathLike, write_bytes
from hiddenwood_adapters.files.source import MIB, Source, naming, opened
from hiddenwood_adapters.missing.estimators.model import ExpectedModel, as_expected
from hiddenwood_adapters.missing.predictors.batches import count_threads
from hiddenwood_adapters.missing.predictors.trees import TreePredictor
from hiddenwood_adapters.missing.saving import contents
from hiddenwood_adapters.missing.saving.privacy import without_rare_names

FORMAT, VERSION = "hiddenwood-model", 3
MAX_BYTES = 512 * MIB  # a documented limit, which keeps `load` within 4 GB of memory
_MAX_BYTES_OF_FORMAT_1 = 8192 * MIB  # Such files were allowed, and must still open.
_MAX_HEADER_BYTES = 10**8  # safetensors' own limit


def save(model: ExpectedModel, path: PathLike) -> None:
    """Write a model from `expect`, or a fitted `ExpectedRegressor` or `ExpectedClassifier`.

    The file holds the density and any imported trees, without pickle. It has only those training
    values that are frequent, or that the model tells apart. A model that was not imported is not in
    the file: store it in your own way, and pass it to `load`.

    Examples
    --------
    >>> import tempfile, hiddenwood as hw
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X, y = [[1.0], [2.0]] * 50, [0.0, 10.0] * 50
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     hw.save(hw.expect(DecisionTreeRegressor().fit(X, y), X), f"{folder}/model.hw")
    ...     hw.load(f"{folder}/model.hw")
    <ExpectedModel: regressor, 1 tree(s) imported exactly, 1 column(s)>
    """
    predictor = without_rare_names(as_expected(model).predictor_)
    arrays = contents.arrays_of(predictor)
    description = json.dumps(contents.description_of(predictor), default=_plain)
    header = {"format": FORMAT, "version": str(VERSION), "model": description}
    content = safetensors.numpy.save(arrays, header | {"sha256": _digest(description, arrays)})
    if len(content) > MAX_BYTES:
        raise InputError(
            f"This model takes {len(content) / MIB:,.0f} MiB; the limit of a file is "
            f"{MAX_BYTES // MIB} MiB. Grow fewer or smaller trees, or pickle it."
        )
    write_bytes(path, content)


def load(source: Source, *, model: Model = None, n_jobs: int | None = None) -> ExpectedModel:
    """Read a model that `save` wrote. Imported trees need no torch, pgmpy or booster to predict.

    Parameters
    ----------
    source : path or file object
    model : fitted model, or path, optional
        The model that `expect` was given; any other is refused. It is required if its trees were
        not imported. Otherwise only `to_native` needs it.
    n_jobs : int, optional
        As for `expect`.
    """
    count_threads(n_jobs)
    with naming(source):
        content = _content(source)
        try:
            # The file starts with the length of its header, in eight bytes.
            header_size = int.from_bytes(content[:8], "little")
            header = json.loads(content[8 : 8 + header_size])["__metadata__"]
            if header["format"] != FORMAT:
                raise KeyError("format")
            if int(header["version"]) > VERSION:
                raise InputError(
                    f"a newer hiddenwood saved this model, in format {header['version']}. Upgrade."
                )
            arrays = safetensors.numpy.load(content)
            del content  # The arrays are copies, so this halves the memory.
            is_known = header["version"] in ("1", "2", "3")
            if not is_known or header["sha256"] != _digest(header["model"], arrays):
                raise InputError("the model is damaged: its checksum does not match.")
            predictor = contents.restored(json.loads(header["model"]), arrays, model)
        except InputError:
            raise
        except (LookupError, TypeError, ValueError, RecursionError, SafetensorError) as error:
            raise InputError(
                "this is not a hiddenwood model, or it is damaged or cut short."
            ) from error
        if model is not None and isinstance(predictor, TreePredictor):
            from hiddenwood_adapters.missing.preparing.importing import check_source

            check_source(model, predictor)
        return ExpectedModel(predictor, n_jobs, model)


def _content(source: Source) -> bytes:
    with opened(source, _MAX_BYTES_OF_FORMAT_1) as stream:
        is_large = stream.seek(0, os.SEEK_END) > MAX_BYTES
        stream.seek(0)
        if is_large:
            header = stream.read(min(int.from_bytes(stream.read(8), "little"), _MAX_HEADER_BYTES))
            if b'"version":"1"' not in header:
                raise InputError(f"the content is larger than the limit of {MAX_BYTES // MIB} MiB.")
            stream.seek(0)
        return stream.read()


def _plain(value: Any) -> Any:
    """Categories such as dates and intervals are stored as text, by which they still match."""
    return value.item() if isinstance(value, np.number | np.bool_) else str(value)


def _digest(description: str, arrays: Mapping[str, Floats]) -> str:
    digest = hashlib.sha256(description.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype.str}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data if array.size else b"")
    return digest.hexdigest()

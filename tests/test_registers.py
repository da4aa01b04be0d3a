"""Compiled loops are shaped by the width of the processor's registers. Both widths run on any machine."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from taut.matrix.dense import Dense
from taut.objective.losses import Softmax
from taut.objective.problem import Problem

WITH_THE_OTHER_WIDTH = """
from unittest.mock import patch
from numba.core.codegen import JITCPUCodegen
from numba.core.registry import cpu_target

had = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]
with patch.object(JITCPUCodegen, "magic_tuple", return_value=("", "", "" if had else "+avx512f")):
    from taut.matrix.lanes import LANES
assert LANES == (4 if had else 8)

import test_registers
test_registers.test_gram_matrices_of_every_width()
test_registers.test_softmax_with_any_number_of_classes()
"""


def test_gram_matrices_of_every_width():
    rng = np.random.default_rng(0)
    for d in range(1, 35):
        X, weights, extra = rng.normal(size=(141, d)), rng.random(141), rng.normal(size=(1, 141))
        design = np.column_stack([X - 1.0, np.ones(141), extra.T])
        for order in "CF":
            block = Dense(np.asarray(X, order=order), np.ones(d), intercept=True).block(slice(0, 141))
            np.testing.assert_allclose(
                block.gram_with(weights, extra), design.T * weights @ design, atol=1e-11
            )


def test_softmax_with_any_number_of_classes():
    rng = np.random.default_rng(0)
    for count in range(3, 21):
        X, theta, y = rng.normal(size=(71, count)), rng.normal(size=(count, count + 1)), np.arange(71) % count
        matrix, design = Dense(X, np.zeros(count), intercept=True), np.column_stack([X, np.ones(71)])
        point = Problem(matrix, Softmax(), y[None], None, 1.0, count, np.zeros(count + 1)).evaluate(theta)
        chances = np.exp(theta @ design.T) / np.exp(theta @ design.T).sum(axis=0)
        np.testing.assert_allclose(point.objective, -np.log(chances[y, np.arange(71)]).sum(), rtol=1e-12)
        np.testing.assert_allclose(point.gradient, (chances - np.eye(count)[:, y]) @ design, atol=1e-11)


def test_the_width_that_this_machine_does_not_have(tmp_path):
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", WITH_THE_OTHER_WIDTH]
    result = subprocess.run(
        command, cwd=Path(__file__).parent, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr

import unittest

import dimod
import dimod.testing
import numpy as np
import pytest

from qfraud.solvers import AnnealSampler


@dimod.testing.load_sampler_bqm_tests(AnnealSampler)
class TestDimodSamplerContract(unittest.TestCase):
    def test_sampler_api(self):
        dimod.testing.assert_sampler_api(AnnealSampler())


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
@pytest.mark.parametrize("labels", [range(10), [3, 1, 2, 0, 9, 8, 7, 6, 5, 4], [*"abcdefgh", (1, 2), 0]])
def test_sample_matches_exact_solver(vartype, labels):
    rng = np.random.default_rng(0)
    bqm = dimod.BinaryQuadraticModel(dict(zip(labels, rng.normal(size=10), strict=True)), {}, 2.5, vartype)
    bqm.add_quadratic_from((labels[i], labels[j], rng.normal()) for i in range(10) for j in range(i))
    sampleset = AnnealSampler().sample(bqm, num_reads=19, num_sweeps=50, seed=1)
    assert len(sampleset) == 19
    assert sampleset.first.sample == dimod.ExactSolver().sample(bqm).first.sample


def test_sample_depends_on_seed_only():
    bqm = dimod.generators.ran_r(1, 60, seed=0)
    first, second, other = (AnnealSampler().sample(bqm, num_reads=8, num_sweeps=5, seed=s) for s in (0, 0, 1))
    assert first == second != other


def test_sample_warns_of_unknown_parameter():
    with pytest.warns(dimod.exceptions.SamplerUnknownArgWarning, match="beta_range"):
        AnnealSampler().sample_qubo({(0, 1): -1}, beta_range=(1, 2))

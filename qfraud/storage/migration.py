"""Conversion of the JSON tree of a format-1 model file to format 2."""

from typing import Any

from qfraud.storage.registry import STORED_CLASSES

# Format 1 named each class by its import path at the time. This table never changes.
_FORMAT_1_TAGS = {
    "qfraud.baselines.classifier:Baseline": "baseline",
    "qfraud.baselines.rules:Condition": "rule_condition",
    "qfraud.baselines.rules:Rule": "rule",
    "qfraud.baselines.rules:RuleClassifier": "rule_classifier",
    "qfraud.baselines.trees:BoostedTrees": "boosted_trees",
    "qfraud.data.schema:Schema": "schema",
    "qfraud.encoding:Encoder": "encoder",
    "qfraud.ensemble.adapter:Adapter": "member_adapter",
    "qfraud.ensemble.blend:Blend": "blend",
    "qfraud.ensemble.classifier:DisagreementEnsemble": "ensemble",
    "qfraud.ensemble.referee:LogisticReferee": "logistic_meta_classifier",
    "qfraud.ensemble.referee:SvmReferee": "svm_meta_classifier",
    "qfraud.evaluation.detector:FraudDetector": "detector",
    "qfraud.evaluation.drift:Profile": "drift_profile",
    "qfraud.evaluation.thresholds:ThresholdRule": "threshold_rule",
    "qfraud.evaluation.training:Preparation": "preparation",
    "qfraud.numeric:Standardiser": "standardizer",
    "qfraud.qboost.axes:Axes": "axes",
    "qfraud.qboost.batched:BatchedVoters": "batched_learners",
    "qfraud.qboost.binning:Bins": "bins",
    "qfraud.qboost.classifier:QBoostClassifier": "qboost",
    "qfraud.qboost.published:VotingLearners": "voting_learners",
    "qfraud.qboost.separate:SeparateVoters": "separate_learners",
    "qfraud.qboost.tables:PairTables": "pair_tables",
    "qfraud.qkernel.circuits:CircuitMap": "circuit_map",
    "qfraud.qkernel.classifier:QSVMClassifier": "qsvm",
    "qfraud.qkernel.columns:Columns": "candidate_columns",
    "qfraud.qkernel.contrast:Contrast": "noise_correction",
    "qfraud.qkernel.distances:ProjectedKernel": "projected_kernel",
    "qfraud.qkernel.distances:RBFKernel": "rbf_kernel",
    "qfraud.qkernel.ibm:IBMDevice": "ibm_device",
    "qfraud.qkernel.inputs:Inputs": "input_reducer",
    "qfraud.qkernel.kernel:QuantumKernel": "quantum_kernel",
    "qfraud.qkernel.machine:Machine": "svm",
    "qfraud.qkernel.selection.selector:QuantumFeatureSelector": "feature_selector",
    "qfraud.rates:CategoryRates": "target_encoder",
    "qfraud.solvers.anneal:AnnealSolver": "anneal_solver",
    "qfraud.solvers.dirac3:Dirac3Solver": "dirac3_solver",
    "qfraud.solvers.emulator:Dirac3Emulator": "dirac3_emulator",
    "qfraud.solvers.equal:EqualWeights": "equal_weights",
    "qfraud.solvers.exact:ExactSolver": "exact_solver",
    "qfraud.solvers.greedy:GreedySolver": "greedy_solver",
    "qfraud.solvers.neal:NealSolver": "neal_solver",
    "qfraud.solvers.problem:BinaryProblem": "binary_problem",
    "qfraud.solvers.problem:SimplexProblem": "simplex_problem",
    "qfraud.solvers.sampler:DimodSolver": "dimod_solver",
    "qfraud.solvers.solution:Solution": "solution",
}


def migrate_v1_to_v2(node: Any) -> Any:
    """Replace import paths by tags, and supply the fields that format 1 lacks.

    No node is removed or reordered, because `{"same": n}` refers to the n-th object of the file.

    Args:
        node: A node of the tree in `model.json`.

    Returns:
        The node in format 2.

    Raises:
        KeyError: If an object's class was not stored in format 1.
    """
    match node:
        case list():
            return [migrate_v1_to_v2(item) for item in node]
        case {"object": path, "state": state}:
            tag = _FORMAT_1_TAGS[path]
            state = {key: migrate_v1_to_v2(value) for key, value in state.items()}
            declaration = STORED_CLASSES[tag]
            missing_keys = declaration.find_missing_keys(state)
            added = {key: value for key, value in declaration.added.items() if key in missing_keys}
            return {"object": tag, "state": state | added}
        case dict():
            return {key: migrate_v1_to_v2(value) for key, value in node.items()}
    return node

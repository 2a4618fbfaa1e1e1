"""Stored classes of `qfraud.qkernel`."""

from qfraud.storage.registry.declaration import StoredClass, declare_classifier

STORED_CLASSES = {
    "qsvm": declare_classifier(
        "qfraud.qkernel.svm.classifier:QSVMClassifier",
        "feature_map qubits reps entanglement alpha kernel backend shots mitigation budget "
        "reduction categories scaling sampling max_rows smote loss landmarks bandwidth C "
        "train_kernel n_jobs pos_label random_state",
        fitted="columns_ inputs_ tuned_params_ training_inputs_ seed_ machine_ slope_ intercept_",
        renamed={"inputs_": "reducer_", "machine_": "svm_"},
        added={"train_kernel": False, "n_jobs": None},
    ),
    "candidate_columns": StoredClass(
        "qfraud.qkernel.svm.columns:CandidateColumns",
        "standardiser plain flags sources names derived booster",
        added={"derived": None, "booster": None},
        renamed={
            "standardiser": "standardizer",
            "plain": "value_indices",
            "flags": "indicators",
            "sources": "source_indices",
        },
    ),
    "cross_fitted_booster": StoredClass("qfraud.qkernel.svm.booster:CrossFittedBooster", "fold_tables"),
    "decision_tables": StoredClass(
        "qfraud.qkernel.svm.booster:DecisionTables", "column_indices thresholds values"
    ),
    "input_reducer": StoredClass(
        "qfraud.qkernel.svm.reducer:InputReducer",
        "kept names projection bent knots origin low high factor offset",
        renamed={"kept": "column_indices", "bent": "absolute_term_count", "factor": "scale"},
    ),
    "svm": StoredClass(
        "qfraud.qkernel.svm.trainer:FittedSVM",
        "kernel support_vectors coefficients intercept loss feature_scales has_training_rows observable",
        added={"feature_scales": None, "has_training_rows": True, "observable": None},
    ),
    "quantum_kernel": StoredClass(
        "qfraud.qkernel.kernels.fidelity:QuantumKernel",
        "feature_map reps entanglement alpha bandwidth backend shots mitigation diagonal "
        "repair rescale budget random_state couplings",
        added={"couplings": None},
        optional="spent_ contrast_ repair_",
    ),
    "projected_kernel": StoredClass(
        "qfraud.qkernel.kernels.gaussian:ProjectedKernel",
        "feature_map reps entanglement alpha bandwidth gamma couplings",
        added={"couplings": None},
    ),
    "rbf_kernel": StoredClass("qfraud.qkernel.kernels.gaussian:RBFKernel", "bandwidth"),
    "noise_correction": StoredClass(
        "qfraud.qkernel.kernels.noise_correction:NoiseCorrection",
        "device slope floor",
        renamed={"floor": "intercept"},
    ),
    "circuit_map": StoredClass(
        "qfraud.qkernel.circuits.conversion:CircuitMap",
        "features width steps",
        renamed={"features": "feature_count", "width": "qubit_count", "steps": "instructions"},
    ),
    "feature_selector": StoredClass(
        "qfraud.qkernel.selection.selector:QuantumFeatureSelector",
        "n_features_to_select feature_maps metric shortlist max_candidates max_rows sampling "
        "scaling bandwidth C checkpoint n_jobs pos_label random_state",
        fitted="seed_ candidates_ rows_ bandwidths_ history_ feature_map_ selected_ score_ encoder_ "
        "n_features_in_",
        optional="feature_names_in_ classes_ pos_label_ _sklearn_output_config",
    ),
}

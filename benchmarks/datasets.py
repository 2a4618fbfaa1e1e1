"""The public data sets and their protocols, read without qfraud so that peers get the same rows."""

import os
from functools import cache
from pathlib import Path

import pandas as pd
from sklearn.model_selection import train_test_split

SPLIT_COUNTS = {"ulb": 10, "vehicle": 5, "bank": 5}
TITLES = {"ulb": "ULB", "vehicle": "Vehicle claims", "bank": "Bank marketing"}


def get_path(name):
    if "QFRAUD_DATA" not in os.environ:
        raise SystemExit("Set QFRAUD_DATA to the directory of full data sets (see docs/benchmarks.md).")
    return Path(os.environ["QFRAUD_DATA"]).resolve() / name


@cache
def load_table(name):
    """Features as a pandas frame, and 0/1 labels."""
    if name == "ulb":
        frame = pd.read_csv(get_path("creditcard.csv.gz"), engine="pyarrow").drop_duplicates()
        return frame.drop(columns=["Time", "Class"]), frame["Class"].to_numpy()
    if name == "vehicle":
        frame = pd.read_csv(get_path("vehicle_claims.csv"), sep=";")
        return frame.drop(columns=["FraudFound_P", "PolicyNumber"]), frame["FraudFound_P"].to_numpy()
    frame = pd.read_csv(get_path("bank_marketing.csv"), sep=";")
    return frame.drop(columns=["y", "duration"]), (frame["y"] == "yes").to_numpy().astype(int)


def split_table(name, seed, one_hot=False):
    """Training features, test features, training labels and test labels of one protocol split."""
    features, labels = load_table(name)
    if one_hot:
        features = pd.get_dummies(features, dtype=float)
    return train_test_split(features, labels, test_size=0.2, stratify=labels, random_state=seed)

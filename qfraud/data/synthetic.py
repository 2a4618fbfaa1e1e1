"""Synthetic data: the audit paper's benchmark and a raw payment ledger."""

import numpy as np
import polars as pl

from qfraud.utils.validation import check_number

PAPER_ROWS, PAPER_SEED = 500, 42
LEDGER_ROWS, MIN_LEDGER_ROWS, MAX_ROWS = 30_000, 2_000, 10_000_000
ID_PREFIX = "SYNTHETIC-"
PATTERNS = ("ordinary", "takeover", "bogus vendor", "round trip")

_PAPER_FEATURE_COUNT = 12
_START_DATE, _DAY_COUNT = np.datetime64("2024-01-01"), 366
_COUNTRIES = np.array(["US", "GB", "DE", "CA", "JP", "SG"])
_CURRENCIES = np.array(["USD", "GBP", "EUR", "CAD", "JPY", "SGD"])
_BUSINESS_UNITS = np.array(["sales", "operations", "marketing", "research", "treasury"])
_CHANNELS = np.array(["office", "online", "mobile"])
_TYPES = np.array(["card", "ach", "check", "wire"])
_CARD, _WIRE, _ONLINE = 0, 3, 1
_QUARTER_ENDS = np.array([90, 181, 273, 365])

_ColumnArrays = dict[str, np.ndarray]


def generate_paper_dataset(rows: int = PAPER_ROWS, seed: int = PAPER_SEED) -> pl.DataFrame:
    """Generate the audit paper's data set: 90% normal rows, then 10% shifted frauds with higher variance.

    The defaults reproduce the paper's values, which come from NumPy's legacy generator.

    Args:
        rows: Number of rows.
        seed: Random seed.

    Returns:
        `transaction_id`, 12 features and `is_fraud`.

    Raises:
        InputError: `rows` is out of range.
    """
    check_number("rows", rows, 20, MAX_ROWS, integer=True)
    rng, fraud_count = np.random.RandomState(seed), rows // 10
    normal = rng.normal(0, 0.5, (rows - fraud_count, _PAPER_FEATURE_COUNT))
    center = np.pad([1.5, -1.0, 0.8], (0, _PAPER_FEATURE_COUNT - 3))
    values = np.vstack([normal, rng.normal(center, 1.5, (fraud_count, _PAPER_FEATURE_COUNT))])
    columns = {f"x{index + 1}": column for index, column in enumerate(values.T)}
    labels = (np.arange(rows) >= len(normal)).astype(np.int8)
    return pl.DataFrame({"transaction_id": _make_transaction_ids(rows), **columns, "is_fraud": labels})


def ledger(rows: int = LEDGER_ROWS, seed: int = 0) -> pl.DataFrame:
    """Generate one year of a fictional company's payments.

    Account takeovers and bogus vendors' invoices are labeled as fraud. Round trips, which are large wires to
    a few shell companies just before each quarter ends, are undetected anomalies and labeled legitimate.

    Args:
        rows: Number of rows.
        seed: Random seed.

    Returns:
        The payments in time order. The last column, `pattern`, is the ground truth.

    Raises:
        InputError: `rows` is out of range.
    """
    check_number("rows", rows, MIN_LEDGER_ROWS, MAX_ROWS, integer=True)
    simulator = _LedgerSimulator(rows, np.random.default_rng(seed))
    anomalies = [simulator.draw_takeovers(), simulator.draw_bogus_invoices(), simulator.draw_round_trips()]
    parts = [simulator.draw_ordinary_payments(rows - sum(len(part["day"]) for part in anomalies)), *anomalies]
    arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    pattern = np.repeat(np.arange(len(parts)), [len(part["day"]) for part in parts])
    seconds = arrays["day"] * 86_400 + (arrays["hour"] % 24 * 3_600).astype(np.int64)
    frame = pl.DataFrame(
        {
            "timestamp": (_START_DATE + seconds.astype("timedelta64[s]")).astype("datetime64[us]"),
            "account_id": "A" + pl.Series(arrays["account"] + 1_000).cast(pl.String),
            "counterparty_id": "C" + pl.Series(simulator.party_numbers[arrays["party"]]).cast(pl.String),
            "amount": arrays["amount"].round(2),
            "currency": _CURRENCIES[arrays["country"]],
            "type": _TYPES[arrays["type"]],
            "channel": _CHANNELS[arrays["channel"]],
            "business_unit": _BUSINESS_UNITS[simulator.unit[arrays["account"]]],
            "country": _COUNTRIES[arrays["country"]],
            "is_fraud": np.isin(pattern, (1, 2)).astype(np.int8),
            "pattern": np.array(PATTERNS)[pattern],
        }
    )
    return frame.sort("timestamp", maintain_order=True).insert_column(0, _make_transaction_ids(rows))


def _make_transaction_ids(rows: int) -> pl.Series:
    numbers = pl.int_range(1, rows + 1, eager=True).cast(pl.String).str.zfill(len(str(rows)))
    return (ID_PREFIX + numbers).alias("transaction_id")


class _LedgerSimulator:
    """Draws payments from accounts with individual spending distributions to their counterparties."""

    def __init__(self, rows: int, rng: np.random.Generator) -> None:
        self.row_count, self.rng = rows, rng
        self.account_count, self.party_count = rows // 150 + 20, rows // 100 + 40
        self.unit = rng.integers(len(_BUSINESS_UNITS), size=self.account_count)
        self.mean_log_amount = rng.normal(5.5, 0.6, self.account_count)
        self.account_probabilities = rng.dirichlet(np.full(self.account_count, 6.0))
        self.party_probabilities = rng.dirichlet(np.full(self.party_count, 1.5))
        self.regular_parties = rng.choice(
            self.party_count, (self.account_count, 8), p=self.party_probabilities
        )
        self.party_country = rng.choice(len(_COUNTRIES), self.party_count, p=[0.85, *[0.03] * 5])
        # Shuffled, so that the id does not identify bogus vendors and shell companies.
        self.party_numbers = 1_000 + rng.permutation(2 * self.party_count)

    def draw_ordinary_payments(self, payment_count: int) -> _ColumnArrays:
        """Draw legitimate payments."""
        rng = self.rng
        day_weights = np.where(np.arange(_DAY_COUNT) % 7 < 5, 1.0, 0.15)
        account = rng.choice(self.account_count, payment_count, p=self.account_probabilities)
        regular_party = self.regular_parties[account, rng.integers(8, size=payment_count)]
        party = np.where(
            rng.random(payment_count) < 0.85,
            regular_party,
            rng.choice(self.party_count, payment_count, p=self.party_probabilities),
        )
        payment_type = rng.choice(len(_TYPES), payment_count, p=[0.55, 0.27, 0.1, 0.08])
        return {
            "day": rng.choice(_DAY_COUNT, payment_count, p=day_weights / day_weights.sum()),
            "hour": rng.normal(13, np.where(rng.random(payment_count) < 0.9, 2.5, 7)),
            "account": account,
            "party": party,
            "amount": rng.lognormal(self.mean_log_amount[account] + 0.8 * (payment_type == _WIRE), 0.7),
            "type": payment_type,
            "channel": rng.choice(len(_CHANNELS), payment_count, p=[0.5, 0.35, 0.15]),
            "country": self.party_country[party],
        }

    def draw_takeovers(self) -> _ColumnArrays:
        """Draw bursts of online card payments to random parties, often at night and abroad."""
        rng, burst_count = self.rng, self.row_count // 600 + 3
        burst = np.repeat(np.arange(burst_count), rng.integers(2, 7, burst_count))
        payment_count, first_payments = len(burst), self.draw_ordinary_payments(burst_count)
        account, party = first_payments["account"][burst], rng.integers(self.party_count, size=payment_count)
        hour = np.where(rng.random(burst_count) < 0.6, rng.uniform(0, 4, burst_count), first_payments["hour"])
        foreign_country = rng.integers(1, len(_COUNTRIES), payment_count)
        return {
            "day": rng.integers(_DAY_COUNT, size=burst_count)[burst],
            "hour": hour[burst] + rng.uniform(0, 2, payment_count),
            "account": account,
            "party": party,
            "amount": rng.lognormal(self.mean_log_amount[account] + 0.7, 0.6),
            "type": np.full(payment_count, _CARD),
            "channel": np.full(payment_count, _ONLINE),
            "country": np.where(rng.random(payment_count) < 0.5, foreign_country, self.party_country[party]),
        }

    def draw_bogus_invoices(self) -> _ColumnArrays:
        """Draw typical amounts paid by one account to a vendor that exists for two months."""
        rng, vendor_count = self.rng, self.row_count // 2_500 + 2
        vendor = np.repeat(np.arange(vendor_count), rng.integers(8, 16, vendor_count))
        rows = self.draw_ordinary_payments(len(vendor))
        start = (np.arange(vendor_count) + rng.random(vendor_count)) * (_DAY_COUNT - 63) // vendor_count
        day = start.astype(np.int64)[vendor] + rng.integers(60, size=len(vendor))
        return rows | {
            "day": day - np.maximum(day % 7 - 4, 0),
            "account": rng.integers(self.account_count, size=vendor_count)[vendor],
            "party": self.party_count + vendor,
            "country": np.zeros(len(vendor), np.int64),
        }

    def draw_round_trips(self) -> _ColumnArrays:
        """Draw large round wires to a few shell companies in the last working days of each quarter."""
        rng, payment_count = self.rng, self.row_count // 250 + 20
        day = _QUARTER_ENDS[np.arange(payment_count) % 4] - rng.integers(5, size=payment_count)
        return self.draw_ordinary_payments(payment_count) | {
            "day": day - np.maximum(day % 7 - 4, 0),
            "hour": rng.normal(15, 1.5, payment_count),
            "party": 2 * self.party_count - 1 - rng.integers(payment_count // 50 + 1, size=payment_count),
            "amount": rng.lognormal(8.5, 0.2, payment_count).round(-2),
            "type": np.full(payment_count, _WIRE),
            "country": np.zeros(payment_count, np.int64),
        }

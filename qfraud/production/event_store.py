"""The recent events of online scoring: rows in SQLite, and a cache of each id's events as an array."""

import hashlib
import json
import math
import sqlite3
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from time import monotonic, sleep
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from qfraud.data.features.timeline import is_categorical_field
from qfraud.data.parsing.text import map_unique_values, normalize_values, to_text
from qfraud.errors import InputError
from qfraud.utils.files import PathLike

_APPLICATION_ID = int.from_bytes(b"QFRD")
_STATE_FORMAT = 1
_LOCK_TIMEOUT_SECONDS, _LOCK_RETRY_SECONDS = 60, 0.01
_PRUNE_INTERVAL = 256


class EventResult(NamedTuple):
    """An event's score, its alert and its float32 history features."""

    score: float
    alert: bool
    features: np.ndarray


class EventStore:
    """Events within a retention period. It is not thread-safe, but processes can share one file.

    Categorical fields are stored as 63-bit hashes, and the SQL columns are numbered, so no name or value
    of the user's reaches a statement.

    Args:
        path: The SQLite file, which is created if necessary, or None to keep the events in memory.
        fields: The events' fields, with "time" first.
        keys: The fields by which events are looked up.
        signature: JSON data on which stored events depend. An existing file must have the same.
        retention: Seconds for which events are kept.

    Raises:
        InputError: `path` cannot be opened, is another kind of file, or has another signature.
    """

    def __init__(
        self,
        path: PathLike | None,
        fields: Sequence[str],
        keys: Sequence[str],
        signature: Any,
        retention: float,
    ) -> None:
        self._fields, self._keys, self._retention = list(fields), list(keys), retention
        self._categorical_fields = set(filter(is_categorical_field, fields))
        self._columns = {field: f"field_{index}" for index, field in enumerate(fields)} | {"time": "time"}
        self._column_list = ", ".join(self._columns.values())
        self._select = f"SELECT {self._column_list}, rowid FROM events"
        self._insert = f"INSERT INTO events VALUES (?, ?, ?, ?{', ?' * len(fields)})"
        # Least recently updated first. Each array has one row per field, then one of SQLite row ids.
        self._cache: OrderedDict[tuple[str, int], np.ndarray] = OrderedDict()
        self._data_version = None
        try:
            self._connection = sqlite3.connect(
                ":memory:" if path is None else path,
                timeout=_LOCK_TIMEOUT_SECONDS,
                autocommit=True,
                check_same_thread=False,
            )
        except sqlite3.Error as error:
            raise InputError(f"Cannot open `state_path` {path}: {error}.") from error
        try:
            self._initialize(json.dumps([_STATE_FORMAT, self._fields, signature]))
        except (sqlite3.Error, InputError) as error:
            self.close()
            raise InputError(f"Cannot use `state_path` {path}: {error}.") from error

    def close(self) -> None:
        """Close the database."""
        self._connection.close()

    @contextmanager
    def begin_transaction(self) -> Iterator[None]:
        """Lock out other writers, and commit the block's changes unless it raises."""
        self._connection.execute("BEGIN IMMEDIATE")
        change_count = self._connection.total_changes
        try:
            if (data_version := self._query_value("PRAGMA data_version")) != self._data_version:
                self._cache.clear()  # another connection has written
                self._data_version = data_version
            yield
            self._connection.execute("COMMIT")
        except BaseException:
            if self._connection.total_changes != change_count:
                self._cache.clear()
            if self._connection.in_transaction:
                self._connection.execute("ROLLBACK")
            raise

    def get_setting(self, name: str, default: Any = None) -> Any:
        """Get a persistent value.

        Args:
            name: Its name.
            default: The result if it is not set.

        Returns:
            The value.
        """
        value = self._query_value("SELECT value FROM settings WHERE name = ?", name)
        return default if value is None else value

    def set_setting(self, name: str, value: float | str) -> None:
        """Set a persistent value.

        Args:
            name: Its name.
            value: The value.
        """
        self._connection.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, value))

    def get_complete_from(self) -> float:
        """Get the time before which events have been deleted.

        Returns:
            The time in seconds; negative infinity if none has been.
        """
        return self.get_setting("complete_from", -math.inf)

    def find_latest_time(self, until: float = math.inf) -> float:
        """Find the time of the latest event.

        Args:
            until: Later events are ignored.

        Returns:
            The time in seconds; negative infinity if there is no event.
        """
        latest = self._query_value("SELECT max(time) FROM events WHERE time <= ?", until)
        return -math.inf if latest is None else latest

    def find_result(self, event_id: str | None) -> tuple[bool, EventResult | None]:
        """Look up an event.

        Args:
            event_id: Its normalized id.

        Returns:
            Whether it is stored, and its result. An event that was loaded as history has no result.
        """
        row = self._connection.execute(
            "SELECT score, alert, features FROM events WHERE id = ?", (event_id,)
        ).fetchone()
        if row is None or row[0] is None:
            return row is not None, None
        return True, EventResult(row[0], bool(row[1]), np.frombuffer(row[2], np.float32))

    def read_all(self) -> dict[str, np.ndarray]:
        """Read every event.

        Returns:
            The values of each field, in time order.
        """
        return dict(zip(self._fields, self._query_events(""), strict=False))

    def hash_fields(self, event: Mapping[str, Any]) -> list[float | None]:
        """Convert a parsed event to the values that the other methods take.

        Args:
            event: The event's fields.

        Returns:
            The values in the order of `fields`, with each category hashed.
        """
        return [
            _hash_text(event[field]) if field in self._categorical_fields else event[field]
            for field in self._fields
        ]

    def get_events(self, key: str, values: Sequence[Any]) -> np.ndarray:
        """Get the events that share an id with an event.

        Args:
            key: The field that holds the id.
            values: The event, from `hash_fields`.

        Returns:
            An array with one row per field, an extra row, and one column per event in time order.
        """
        key_hash = values[self._fields.index(key)]
        if (events := self._cache.get((key, key_hash))) is None:
            events = self._query_events(f"WHERE {self._columns[key]} = ?", key_hash)
            if events.size:
                self._cache[key, key_hash] = events
        return events

    def add_event(self, event_id: str | None, values: Sequence[Any], result: EventResult) -> None:
        """Store a scored event, and periodically delete expired ones.

        Args:
            event_id: Its normalized id, or None.
            values: The event, from `hash_fields`.
            result: Its result.
        """
        row_id = self._connection.execute(self._insert, (event_id, *result, *values)).lastrowid or 0
        column = np.array([*values, row_id], float)[:, None]
        for cache_key in self._get_cache_keys(values):
            if (events := self._cache.pop(cache_key, None)) is not None:
                index = events[0].searchsorted(values[0], "right")
                start = min(index, events[0].searchsorted(self._expiry_time))
                self._cache[cache_key] = np.concatenate(
                    [events[:, start:index], column, events[:, index:]], axis=1
                )
        if row_id % _PRUNE_INTERVAL == 0:
            # The minimum keeps a few timestamps that lie far in the future from expiring everything.
            recent = f"SELECT time FROM events ORDER BY rowid DESC LIMIT {_PRUNE_INTERVAL}"
            self._delete_before(self._query_value(f"SELECT min(time) FROM ({recent})") - self._retention)

    def add_history(self, events: pl.DataFrame) -> None:
        """Store the events that are later than all stored ones and within the retention period.

        Args:
            events: Distinct events from `EventReader`.
        """
        cutoff = events["time"].to_numpy().max() - self._retention
        if (events["time"] < cutoff).any():
            self._delete_before(cutoff)
        events = events.filter((events["time"] > self.find_latest_time()) & (events["time"] >= cutoff)).sort(
            "time"
        )
        empty = pl.repeat(None, len(events), dtype=pl.String, eager=True)
        ids = normalize_values(events["id"], is_id=True) if "id" in events else empty
        columns = [
            _hash_column(events[name]) if name in self._categorical_fields else events[name]
            for name in self._fields
        ]
        self._connection.executemany(self._insert, zip(ids, empty, empty, empty, *columns, strict=True))
        self._cache.clear()

    def update_event(self, event_id: str | None, changes: Mapping[str, float]) -> bool:
        """Change numeric fields of an event.

        Args:
            event_id: Its normalized id.
            changes: The new values. A name that is not one of `fields` is ignored.

        Returns:
            Whether the event is stored.
        """
        rows = self._connection.execute(f"{self._select} WHERE id = ?", (event_id,)).fetchall()
        for field in changes.keys() & self._columns.keys():
            statement = f"UPDATE events SET {self._columns[field]} = ? WHERE id = ?"
            self._connection.execute(statement, (changes[field], event_id))
            for row in rows:
                for cache_key in self._get_cache_keys(row):
                    if (events := self._cache.get(cache_key)) is not None:
                        events[self._fields.index(field), events[-1] == row[-1]] = changes[field]
        return bool(rows)

    def fill_cache(self) -> None:
        """Load every id's events, so that no event's latency includes a query for them."""
        for key in self._keys:
            column = self._columns[key]
            counts = self._connection.execute(
                f"SELECT {column}, count(*) FROM events WHERE {column} NOTNULL GROUP BY 1 ORDER BY 1"
            ).fetchall()
            events = self._query_events(f"WHERE {column} NOTNULL", order=f"{column}, time")
            parts = np.split(events, np.cumsum([count for _, count in counts], dtype=int), axis=1)
            self._cache.update(
                ((key, key_hash), part.copy()) for (key_hash, _), part in zip(counts, parts, strict=False)
            )

    def _initialize(self, signature: str) -> None:
        """Create the tables, or check that existing ones have `signature`."""
        connection = self._connection
        with self.begin_transaction():
            if not self._query_value("SELECT count(*) FROM sqlite_schema"):
                connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                connection.execute("CREATE TABLE settings (name TEXT PRIMARY KEY, value)")
                connection.execute(
                    f"CREATE TABLE events (id TEXT, score, alert, features, {self._column_list})"
                )
                for column in ("id", "time", *(f"{self._columns[key]}, time" for key in self._keys)):
                    connection.execute(f"CREATE INDEX by_{column.partition(',')[0]} ON events ({column})")
                self.set_setting("signature", signature)
            elif self._query_value("PRAGMA application_id") != _APPLICATION_ID:
                raise InputError("it is another application's database")
            elif self.get_setting("signature") != signature:
                raise InputError("it holds the state of a model with other features; use a new file")
            self._expiry_time = self.get_complete_from()
        self._enable_write_ahead_log()

    def _enable_write_ahead_log(self) -> None:
        """Make a commit survive the process without waiting for the disk."""
        deadline = monotonic() + _LOCK_TIMEOUT_SECONDS
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:  # SQLite applies no busy timeout to this statement
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or monotonic() > deadline:
                    raise
                sleep(_LOCK_RETRY_SECONDS)
        self._connection.execute("PRAGMA synchronous = NORMAL")

    def _delete_before(self, time: float) -> None:
        """Delete earlier events, and evict the cached ids that have no later one."""
        if time > self.get_complete_from():
            self.set_setting("complete_from", time)
            self._connection.execute("DELETE FROM events WHERE time < ?", (time,))
            self._expiry_time = time
            while self._cache and next(iter(self._cache.values()))[0, -1] < time:
                self._cache.popitem(last=False)

    def _get_cache_keys(self, values: Sequence[Any]) -> list[tuple[str, int]]:
        return [(key, values[self._fields.index(key)]) for key in self._keys]

    def _query_value(self, statement: str, *parameters: Any) -> Any:
        row = self._connection.execute(statement, parameters).fetchone()
        return None if row is None else row[0]

    def _query_events(self, condition: str, *parameters: Any, order: str = "time") -> np.ndarray:
        """Query events as an array with one row per field and one of row ids; NULL is NaN."""
        cursor = self._connection.execute(f"{self._select} {condition} ORDER BY {order}", parameters)
        blocks = [np.array(rows, float) for rows in iter(lambda: cursor.fetchmany(10_000), [])]
        return np.concatenate([np.empty((0, len(self._fields) + 1)), *blocks]).T.copy()


def _hash_text(text: str | None) -> int | None:
    """Hash a normalized id or category, identically in every process."""
    return (
        None if text is None else int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1
    )


def _hash_column(column: pl.Series) -> pl.Series:
    """Hash each id or normalized category of a column."""
    return map_unique_values(
        to_text(column),
        lambda unique: pl.Series(map(_hash_text, normalize_values(unique, is_id=True)), dtype=pl.Int64),
    )

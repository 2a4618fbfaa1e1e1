"""Compiled single-pass aggregations over events in time order.

An event enters an entity's state only when it is strictly earlier than the current row, so neither later
rows nor the order of simultaneous rows affects a result.

The kernels share these arguments: `time`, in seconds and ascending; `codes`, which number entities from 0,
with -1 for a missing entity, whose results are NaN; `window` and `delay`, in seconds; and `first_row`, the
index of the first event that needs results. Each returns one float32 row per result, with one column per
event from `first_row` on.
"""

import numba
import numpy as np

from qfraud.utils.jit import compile_inline, compile_loop, make_array_type

_FLOATS, _CODES = make_array_type("float64", 1), make_array_type("int32", 1)
_SCALAR, _INDEX = numba.float64, numba.int64
_HOUR, _DAY = 3_600.0, 86_400.0
_MAX_SQUARABLE = 1e150


@compile_inline
def _add_compensated(total: float, error: float, value: float) -> tuple[float, float]:
    """Add by Knuth's two-sum, so that a huge amount leaves no rounding error after it exits a window."""
    result = total + value
    rounded_value = result - total
    return result, error + ((total - (result - rounded_value)) + (value - rounded_value))


@compile_inline
def _advance_window(
    time: np.ndarray, cutoff: float, window: float, start: int, end: int
) -> tuple[int, int, int, int]:
    """Move the window `[start, end)` one event toward the one that ends before `cutoff`.

    Returns the event's index, its sign (1 entering, -1 exiting, 0 for no event), and the new bounds.
    """
    if time[end] < cutoff:
        return end, 1, start, end + 1
    if time[start] < cutoff - window:
        return start, -1, start + 1, end
    return end, 0, start, end


@compile_loop(_FLOATS, _CODES, _FLOATS, _FLOATS, _SCALAR, _SCALAR, _INDEX)
def aggregate_amounts(
    time: np.ndarray,
    codes: np.ndarray,
    values: np.ndarray,
    amount: np.ndarray,
    window: float,
    delay: float,
    first_row: int,
) -> np.ndarray:
    """Aggregate each entity's `values`, ignoring NaN, over a window that ends `delay` before the row.

    Returns:
        The row count, the mean and sample standard deviation of the values, and the row's `amount` as a
        ratio to that mean and as a z-score.
    """
    out = np.zeros((5, len(time) - first_row), np.float32)
    # Per entity: row count, amount count, and the sums of amounts and of squares, each with its error.
    state = np.zeros((codes.max() + 1, 6))
    start = end = 0
    for column, row in enumerate(range(first_row, len(time))):
        while True:
            event, sign, start, end = _advance_window(time, time[row] - delay, window, start, end)
            if sign == 0:
                break
            code, value = codes[event], values[event]
            if code >= 0:
                state[code, 0] += sign
                if abs(value) < _MAX_SQUARABLE:
                    state[code, 1] += sign
                    state[code, 2], state[code, 3] = _add_compensated(
                        state[code, 2], state[code, 3], sign * value
                    )
                    state[code, 4], state[code, 5] = _add_compensated(
                        state[code, 4], state[code, 5], sign * value * value
                    )
        code = codes[row]
        row_count = mean = std = np.nan
        if code >= 0:
            row_count, amount_count = state[code, 0], state[code, 1]
            if amount_count > 0:
                mean = (state[code, 2] + state[code, 3]) / amount_count
                squares = state[code, 4] + state[code, 5]
                centered_squares = squares - amount_count * mean * mean
                std = np.sqrt(
                    (centered_squares if centered_squares > 1e-14 * squares else 0.0) / (amount_count - 1)
                )
        out[0, column], out[1, column], out[2, column] = row_count, mean, std
        out[3, column] = amount[row] / mean if mean != 0 else np.nan
        out[4, column] = (
            (np.float32(amount[row]) - out[1, column]) / out[2, column] if out[2, column] != 0 else np.nan
        )
    return out


@compile_loop(_FLOATS, _CODES, _FLOATS, _FLOATS, _CODES, _SCALAR, _SCALAR, _INDEX)
def compute_fraud_rates(
    time: np.ndarray,
    codes: np.ndarray,
    fraud: np.ndarray,
    effective_time: np.ndarray,
    effective_order: np.ndarray,
    window: float,
    delay: float,
    first_row: int,
) -> np.ndarray:
    """Average each entity's labels over a window that ends `delay` before the row.

    A label counts as 0 until the window's end passes its `effective_time`, which is at least its `time`.
    `effective_order` sorts the events by `effective_time`.

    Returns:
        The mean of the labels that are not NaN.
    """
    out = np.zeros((1, len(time) - first_row), np.float32)
    state = np.zeros((codes.max() + 1, 2))  # per entity: count and sum
    is_added = np.zeros(len(time), np.bool_)
    start = end = effective_count = 0
    for column, row in enumerate(range(first_row, len(time))):
        cutoff = time[row] - delay
        while time[end] < cutoff:
            if codes[end] >= 0 and not np.isnan(fraud[end]):
                state[codes[end], 0] += 1
            end += 1
        while effective_time[effective_order[effective_count]] < cutoff:
            event = effective_order[effective_count]
            if event >= start and codes[event] >= 0 and not np.isnan(fraud[event]):
                state[codes[event], 1] += fraud[event]
                is_added[event] = True
            effective_count += 1
        while time[start] < cutoff - window:
            if codes[start] >= 0 and not np.isnan(fraud[start]):
                state[codes[start], 0] -= 1
                state[codes[start], 1] -= fraud[start] if is_added[start] else 0.0
            start += 1
        code = codes[row]
        out[0, column] = state[code, 1] / state[code, 0] if code >= 0 and state[code, 0] > 0 else np.nan
    return out


@compile_loop(_FLOATS, _CODES, _SCALAR, _INDEX)
def compute_hours_since_last(
    time: np.ndarray, codes: np.ndarray, window: float, first_row: int
) -> np.ndarray:
    """Measure the time since each entity's previous event.

    Returns:
        The time in hours; NaN if the window has no event of the entity.
    """
    out = np.zeros((1, len(time) - first_row), np.float32)
    last_time = np.full(codes.max() + 2, np.nan)  # code -1 indexes the extra element
    end = 0
    for column, row in enumerate(range(first_row, len(time))):
        while time[end] < time[row]:
            if codes[end] >= 0:
                last_time[codes[end]] = time[end]
            end += 1
        previous = last_time[codes[row]]
        out[0, column] = (time[row] - previous) / _HOUR if previous >= time[row] - window else np.nan
    return out


@compile_loop(_FLOATS, _CODES, _FLOATS, _SCALAR, _SCALAR, _INDEX)
def compute_fraud_streaks(
    time: np.ndarray, codes: np.ndarray, fraud: np.ndarray, window: float, delay: float, first_row: int
) -> np.ndarray:
    """Find each entity's frauds after its last legitimate row, in a window that ends `delay` before the row.

    Returns:
        The number of those frauds, and the days since the first of them.
    """
    out = np.zeros((2, len(time) - first_row), np.float32)
    # Per entity: the streak's length, its first and last event, and the last legitimate row's time.
    streaks = np.zeros((codes.max() + 1, 3), np.int32)
    legitimate_time = np.full(codes.max() + 1, -np.inf)
    next_fraud = np.zeros(len(time), np.int32)  # links each streak's events
    end = 0
    for column, row in enumerate(range(first_row, len(time))):
        cutoff = time[row] - delay
        while time[end] < cutoff:
            code = codes[end]
            if code >= 0 and fraud[end] == 0:
                streaks[code, 0], legitimate_time[code] = 0, time[end]
            elif code >= 0 and fraud[end] == 1 and time[end] > legitimate_time[code]:
                if streaks[code, 0] == 0:
                    streaks[code, 1] = end
                else:
                    next_fraud[streaks[code, 2]] = end
                streaks[code, 0] += 1
                streaks[code, 2] = end
            end += 1
        code = codes[row]
        length = days = np.nan
        if code >= 0:
            while streaks[code, 0] > 0 and time[streaks[code, 1]] < cutoff - window:
                streaks[code, 0] -= 1
                streaks[code, 1] = next_fraud[streaks[code, 1]]
            length = streaks[code, 0]
            days = (time[row] - time[streaks[code, 1]]) / _DAY if length > 0 else np.nan
        out[0, column], out[1, column] = length, days
    return out


@compile_loop(_CODES, _CODES)
def number_edges(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Number the distinct pairs of a source code and a target code, by counting sort.

    Returns:
        Each event's edge number; -1 where either code is missing.
    """
    offsets = np.zeros(sources.max() + 3, np.int32)
    for row in range(len(sources)):
        offsets[sources[row] + 2] += 1
    for index in range(1, len(offsets)):
        offsets[index] += offsets[index - 1]
    sorted_rows = np.zeros((len(sources), 2), np.int32)
    for row in range(len(sources)):
        index = offsets[sources[row] + 1]
        sorted_rows[index, 0], sorted_rows[index, 1] = row, targets[row]
        offsets[sources[row] + 1] += 1
    edges, edge_by_target = np.zeros(len(sources), np.int32), np.zeros(targets.max() + 1, np.int32)
    edge_count = index = 0
    for source in range(-1, len(offsets) - 2):
        previous_edge_count = edge_count
        while index < offsets[source + 1]:
            row, target = sorted_rows[index, 0], sorted_rows[index, 1]
            if source >= 0 and target >= 0 and edge_by_target[target] <= previous_edge_count:
                edge_count += 1
                edge_by_target[target] = edge_count
            edges[row] = edge_by_target[target] - 1 if source >= 0 and target >= 0 else -1
            index += 1
    return edges


@compile_loop(_FLOATS, _CODES, _CODES, _CODES, _SCALAR, _INDEX)
def aggregate_edges(
    time: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    edges: np.ndarray,
    window: float,
    first_row: int,
) -> np.ndarray:
    """Aggregate the bipartite graph of the window's events, whose `edges` are from `number_edges`.

    Returns:
        The source's degree; the Gini-Simpson index of its events over its targets; the fraction of those
        events with this target; the target's degree centrality among active sources; and whether the
        edge has never occurred, in or before the window.
    """
    out = np.zeros((5, len(time) - first_row), np.float32)
    edge_counts, has_occurred = np.zeros(edges.max() + 1, np.int32), np.zeros(edges.max() + 1, np.bool_)
    state = np.zeros((sources.max() + 1, 3))  # per source: event count, degree, sum of squared edge counts
    target_degrees = np.zeros(targets.max() + 1)
    start = end = active_source_count = 0
    for column, row in enumerate(range(first_row, len(time))):
        while True:
            event, sign, start, end = _advance_window(time, time[row], window, start, end)
            if sign == 0:
                break
            edge, source = edges[event], sources[event]
            if edge >= 0:
                previous_count = edge_counts[edge]
                edge_counts[edge], has_occurred[edge] = previous_count + sign, True
                # 2 * count + sign == 1 exactly when a count moves between 0 and 1.
                degree_change = sign if 2 * previous_count + sign == 1 else 0
                active_source_count += sign if 2 * state[source, 0] + sign == 1 else 0
                state[source, 0] += sign
                state[source, 1] += degree_change
                state[source, 2] += 2 * previous_count * sign + 1
                target_degrees[targets[event]] += degree_change
        edge, source, target = edges[row], sources[row], targets[row]
        event_count = state[source, 0] if source >= 0 else np.nan
        out[0, column] = state[source, 1] if source >= 0 else np.nan
        out[1, column] = 1 - state[source, 2] / (event_count * event_count) if source >= 0 else np.nan
        out[2, column] = edge_counts[edge] / event_count if edge >= 0 else np.nan
        out[3, column] = target_degrees[target] / max(active_source_count, 1) if target >= 0 else np.nan
        out[4, column] = 1 - has_occurred[edge] if edge >= 0 else np.nan
    return out


@compile_loop(_FLOATS, _CODES, _INDEX)
def flag_non_modal_values(time: np.ndarray, codes: np.ndarray, first_row: int) -> np.ndarray:
    """Compare each row's code with the mode of all earlier rows.

    Returns:
        1 if another code has occurred more often than the row's own, else 0.
    """
    out = np.zeros((1, len(time) - first_row), np.float32)
    counts = np.zeros(codes.max() + 1)
    end, max_count = 0, 0.0
    for column, row in enumerate(range(first_row, len(time))):
        while time[end] < time[row]:
            if codes[end] >= 0:
                counts[codes[end]] += 1
                max_count = max(max_count, counts[codes[end]])
            end += 1
        out[0, column] = (1.0 if counts[codes[row]] < max_count else 0.0) if codes[row] >= 0 else np.nan
    return out

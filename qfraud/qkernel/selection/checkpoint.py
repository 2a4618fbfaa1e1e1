"""A file of completed trials, from which a search resumes."""

import json
from contextlib import suppress
from pathlib import Path

from qfraud.errors import InputError
from qfraud.utils.files import PathLike, atomic_write

_HEADER = b'{"format": "qfraud feature search", "version": 1}\n'


class Checkpoint:
    """An append-only JSON Lines file of scores. A key hashes every input of its scores, so none is stale.

    Args:
        path: The file, which is created if necessary; None disables checkpointing.

    Attributes:
        scores: The scores that the file held when it was opened, by key.

    Raises:
        InputError: If `path` is another kind of file.
    """

    def __init__(self, path: PathLike | None) -> None:
        self._path = None if path is None else Path(path)
        self.scores: dict[str, list[float]] = {}
        if self._path is None:
            return
        if not self._path.is_file() or not self._path.stat().st_size:
            with atomic_write(self._path) as file:
                file.write(_HEADER)
        with self._path.open("rb") as file:
            if file.read(len(_HEADER)) != _HEADER:
                raise InputError(
                    f"{path} exists and is not a checkpoint of a feature search. "
                    "Set `checkpoint` to another path."
                )
            for line in file:
                with suppress(ValueError, TypeError):  # the trials of a truncated line are repeated
                    key, scores = json.loads(line)
                    self.scores[key] = [float(score) for score in scores]

    def append_scores(self, key: str, scores: list[float]) -> None:
        """Write one line immediately.

        Args:
            key: Hash of the trials' inputs.
            scores: Score of each trial.
        """
        if self._path is not None:
            with self._path.open("a") as file:
                # The newline comes first, so that a truncated line does not corrupt the next one.
                file.write("\n" + json.dumps([key, scores]))

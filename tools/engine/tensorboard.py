"""A run's curves as TensorBoard events."""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

_MAX_LOSS_POINT_COUNT = 1000  # TensorBoard's default number of points per curve


class CurveWriter:
    """Appends to the curves in `directory`. Events after `first_iteration`, left by a killed process, are hidden."""

    def __init__(self, directory: Path, *, first_iteration: int, iteration_count: int) -> None:
        from tensorboardX import SummaryWriter  # slow to import, and only the main process writes

        self._writer = SummaryWriter(str(directory.absolute()), purge_step=first_iteration + 1, flush_secs=10)
        self._interval = max(iteration_count // _MAX_LOSS_POINT_COUNT, 1)
        self._losses: list[float] = []

    def add_loss(self, iteration: int, loss: float) -> None:
        """Records one update's loss. The curve shows the mean of each interval."""
        self._losses.append(loss)
        if iteration % self._interval == 0:
            self._writer.add_scalar("train/loss", fmean(self._losses), iteration)
            self._losses.clear()

    def add_scores(self, iteration: int, scores: Mapping[str, float]) -> None:
        """Records a snapshot's validation scores."""
        for name, score in scores.items():
            self._writer.add_scalar(f"validation/{name}", score, iteration)

    def close(self) -> None:
        """Writes the pending events."""
        self._writer.close()

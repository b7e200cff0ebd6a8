"""Assigns decoded frames the indices and times that they have in the intact file."""

import heapq
import math

_MAX_JITTER = 0.25  # of a frame interval, for the frame rate to count as constant
_MAX_REORDERED_FRAMES = 32
_MAX_GAP_SECONDS = 3600  # a longer gap is a corrupt timestamp


class Timeline:
    """Matches frames to packets by their timestamps, which are in units of `time_base` seconds."""

    def __init__(self, time_base: float, frame_rate: float) -> None:
        self._time_base = time_base
        self._nominal_interval = 1 / (frame_rate * time_base)
        self._pending: list[float] = []  # a heap of the timestamps of packets without a frame so far
        self._untimed_packet_count = 0
        self._origin: float | None = None
        self._previous_timestamp, self._previous_index = 0.0, -1
        self._anchor: tuple[float, int] | None = None  # the timestamp and index of the last frame before any loss
        self._shortest_interval, self._longest_interval = math.inf, 0.0

    def add_packet(self, timestamp: int | None) -> None:
        """Registers a packet that should produce a frame."""
        if timestamp is None:
            self._untimed_packet_count += 1
        else:
            heapq.heappush(self._pending, timestamp)

    def has_pending_frames(self) -> bool:
        """Returns whether a packet is due at least one interval after the last frame. A second field is due sooner."""
        if self._untimed_packet_count > self._previous_index + 1:
            return True
        interval = min(self._shortest_interval, self._nominal_interval)
        return max(self._pending, default=-math.inf) >= self._previous_timestamp + (1 - _MAX_JITTER) * interval

    def is_overdue(self, timestamp: int | None) -> bool:
        """Returns whether a frame belongs shortly before the last one, as happens after a lost keyframe."""
        if timestamp is None or self._origin is None:
            return False
        return 0 < self._previous_timestamp - timestamp <= _MAX_REORDERED_FRAMES * self._get_interval()

    def add_frame(self, timestamp: float | None, *, is_damaged: bool, may_lack_packets: bool) -> tuple[int, float]:
        """Returns the frame's index, and its time in seconds from frame 0.

        Once the file `is_damaged`, packets that produced no frame are counted. If it `may_lack_packets`, so are the
        gaps in a constant frame rate.
        """
        if timestamp is None:
            timestamp = self._previous_timestamp + self._get_interval()
        undecoded = []
        while self._pending and self._pending[0] <= timestamp:
            if (pending := heapq.heappop(self._pending)) < timestamp and is_damaged:
                undecoded.append(pending)
        index = self._previous_index + 1 + len(undecoded)
        interval = timestamp - self._previous_timestamp
        if self._origin is None:
            self._origin = min(undecoded, default=timestamp)
        elif interval < 0:  # a new segment, whose packets are not comparable with those of the last
            self._pending = [pending for pending in self._pending if pending < self._previous_timestamp]
            self._anchor = None
        elif not may_lack_packets:
            self._shortest_interval = min(self._shortest_interval, interval / (index - self._previous_index))
            self._longest_interval = max(self._longest_interval, interval / (index - self._previous_index))
        elif self._anchor and self._has_constant_rate() and interval * self._time_base < _MAX_GAP_SECONDS:
            anchor_timestamp, anchor_index = self._anchor
            expected_index = anchor_index + round((timestamp - anchor_timestamp) / self._get_interval())
            index = max(expected_index, self._previous_index + 1)
        if not (may_lack_packets and self._anchor):
            self._anchor = timestamp, index
        self._previous_timestamp, self._previous_index = timestamp, index
        return index, (timestamp - self._origin) * self._time_base

    def _has_constant_rate(self) -> bool:
        return self._longest_interval - self._shortest_interval <= _MAX_JITTER * self._get_interval()

    def _get_interval(self) -> float:
        """Returns a multiple of the nominal interval, which is exact but may be that of fields instead of frames."""
        return self._nominal_interval * max(round(self._longest_interval / self._nominal_interval), 1)

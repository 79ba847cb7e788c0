"""Replay a step of many small kernels as one CUDA graph."""

from collections.abc import Callable

import torch

WARM_UP_COUNT = 3  # eager calls before the capture, in which cuDNN chooses its algorithms


class Captured:
    """Each call runs `step` once, eagerly if it cannot be captured. Its tensors must keep their addresses."""

    def __init__(self, step: Callable[[], None], device: torch.device) -> None:
        self.step, self.call_count = step, 0
        self.stream = torch.cuda.Stream() if device.type == "cuda" else None
        self.replay = step

    def __call__(self) -> None:
        self.call_count += 1
        if self.stream is not None and self.call_count <= WARM_UP_COUNT:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                self.step()
            torch.cuda.current_stream().wait_stream(self.stream)
            return
        if self.stream is not None and self.call_count == WARM_UP_COUNT + 1:
            self._capture_graph()
        self.replay()

    def _capture_graph(self) -> None:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        try:
            with torch.cuda.graph(graph, stream=self.stream):
                self.step()
        except RuntimeError:
            # A capture executes nothing, so the state is intact. A failed one does not restore the current stream.
            torch.cuda.set_stream(stream)
        else:
            self.replay = graph.replay

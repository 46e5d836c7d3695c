"""Forward mode: each launch and copy also brings the shadows up to date, so nothing needs to be kept."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise._passes.gradients.kernels import Differentiable, Situation
from lanewise._runtime.gradients.memories import Place
from lanewise._runtime.gradients.programs import KernelCall
from lanewise._runtime.gradients.recording import Recording
from lanewise._runtime.gradients.shadows import Shadows
from lanewise._runtime.memory import transfers
from lanewise._runtime.memory.views import DeviceView


class SlopeRecording(Recording):
    def __init__(self) -> None:
        super().__init__()
        self.shadows = Shadows(widens=False)

    def _launch(
        self, call: KernelCall, situation: Situation, views: Sequence[DeviceView], places: Sequence[Place]
    ) -> None:
        self._settle(flow := call.family.derived(Differentiable.flow, situation, None), views, places)
        call = call._replace(summed=flow.summed)
        derived = call.family.derived(Differentiable.with_slopes, situation)
        call.run(derived, views, [self.shadows.plane(places[number]) for number, _ in derived.shadowed])

    def _copy(self, target: Place, source: Place | None) -> None:
        if source is None or source not in self.shadows:
            self.shadows.clear(target)
        else:
            transfers.copy(self.shadows.plane(target), self.shadows.plane(source), 0)

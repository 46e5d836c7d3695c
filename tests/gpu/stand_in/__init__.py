"""A stand-in for `cuda.bindings.driver` that keeps callers to the documented rules and interprets their PTX.

It is as unhelpful as the documents allow. Queued work runs only when something waits for it, freeing waits
for nothing, new memory holds junk, and the host cannot touch device memory. Where the driver returns an
error, so does this; where CUDA leaves the outcome undefined, this raises `BrokenRule`.
"""

from gpu.stand_in.graphs import Graphs
from gpu.stand_in.launches import Launches
from gpu.stand_in.memory import Memory
from gpu.stand_in.streams import Streams


class StandIn(Memory, Streams, Launches, Graphs):
    """Takes the place of the module `cuda.bindings.driver`."""

"""What to record, and the environment variables that tell the collector so."""

import dataclasses
import os
from pathlib import Path

from warptrace.capture.counter_settings import CounterSettings
from warptrace.capture.flight_settings import FlightSettings
from warptrace.capture.hooks.environment import hook_variables
from warptrace.capture.installation import collector_path, cupti_folders
from warptrace.capture.spool_folder import spool_of

API_LEVELS = ("none", "launch", "runtime", "all")
GRAPH_LEVELS = ("node", "graph")


@dataclasses.dataclass(frozen=True)
class Settings(FlightSettings):
    api: str = "launch"
    graphs: str = "node"
    graph_scopes: bool = True
    paused: bool = False
    delay: float | None = None
    duration: float | None = None
    torch: bool = False
    torch_shapes: bool = False
    stacks: bool = False
    counters: CounterSettings | None = None
    segment_seconds: int = 30  # how long a record may wait before it is converted

    def described(self) -> dict[str, str]:
        own = {name: str(value).lower() for name, value in vars(self).items() if value and name != "counters"}
        return own | (self.counters.described() if self.counters else {})


def collector_variables(session: Path, settings: Settings, host_samples: bool = False) -> dict[str, str]:
    library = str(collector_path())
    return {
        "CUDA_INJECTION64_PATH": library,
        "NVTX_INJECTION64_PATH": library,
        "WARPTRACE_LIBRARY": library,
        "WARPTRACE_SPOOL": str(spool_of(session).absolute()),
        "WARPTRACE_CUPTI_SEARCH": os.pathsep.join(map(str, cupti_folders())),
        "WARPTRACE_API": settings.api,
        "WARPTRACE_GRAPHS": settings.graphs,
        "WARPTRACE_GRAPH_SCOPES": str(int(settings.graph_scopes)),
        "WARPTRACE_KERNEL_LINES": str(int(host_samples)),  # one switch turns off all that reads stacks
        "WARPTRACE_PROFILER_CALLS": str(int(settings.paused)),
        "WARPTRACE_COUNTERS": "",  # counters.runs sets it, and no outer run's may pass through
        "WARPTRACE_SEGMENT_SECONDS": str(settings.segment_seconds),
        **settings.flight_variables(),
        **hook_variables(settings.torch, settings.torch_shapes, settings.stacks),
    }

"""The spool's layout, for the collector and its readers alike. `header` makes the C++ from it.

    KEY.status          two copies of Status, overwritten in turn, so that one is always whole
    KEY.NUMBER.open     the segment being written: a run of checksummed blocks, each of one kind of record
    KEY.NUMBER.spool    a finished segment
    control             Control, which the launcher writes and every process polls

Numbers are little-endian. A segment needs no other: strings and shapes are numbered afresh in each.
To add a record, give it the next free kind. To add a field to a released record, raise VERSION and give the
field `since`. In older spools it then reads as its `null`, or 0.
"""

import enum

from warptrace.capture.spool.fields import Field, fact, fields, row, struct, text

VERSION = 3
OLDEST_VERSION = 2
BLOCK_MAGIC = 0xB10C7457
KIND_LIMIT = 32
STRINGS = 18  # a block kind: the first string's number as 4 bytes, then strings that each end in a zero byte
PROVISIONAL = 0x8000  # added to the kind of a block whose records CUPTI has not yet delivered. See Peek.
STATUS_SLOT_BYTES = {2: 1024, 3: 2048}  # by version


class Operation(enum.IntEnum):
    ALLOCATE = 1
    FREE = 2
    FAIL = 3


class Allocator(enum.IntEnum):
    CUDA = 1
    TORCH = 2


class ScopeKind(enum.IntEnum):
    RANGE = 1
    SPAN = 2
    MARK = 3
    RUN = 4  # only among the open scopes: a ScopeRun


class Source(enum.IntEnum):
    USER = 1
    NVTX = 2
    ANNOTATION = 3
    OPERATOR = 4
    MODULE = 5


class Pause(enum.IntEnum):
    ASKED = 0
    BETWEEN_SAMPLES = 1
    BEFORE_SAMPLES = 2
    OTHER_PROFILER = 3


class Conditionals(enum.IntEnum):
    """Where in a graph its conditional nodes are."""

    NONE = 0
    FIRST = 1  # they depend on no other node
    LATER = 2


class Collective(enum.IntEnum):
    ALL_REDUCE = 1
    ALL_GATHER = 2
    REDUCE_SCATTER = 3
    ALL_TO_ALL = 4
    BROADCAST = 5
    REDUCE = 6
    GATHER = 7
    SCATTER = 8
    SEND = 9
    RECV = 10


class Flag(enum.IntFlag):
    FINISHED = 1 << 0
    CUDA_STARTED = 1 << 1
    CUPTI_ATTACHED = 1 << 2
    API_CALLS_RECORDED = 1 << 3
    CUPTI_MISSING = 1 << 4
    CUPTI_TOO_OLD = 1 << 5
    CUPTI_REFUSED = 1 << 6  # cupti_error says how
    CANARY_SEEN = 1 << 7
    CANARY_LOST = 1 << 8
    NO_SUBSCRIBER = 1 << 9
    STAYED_ATTACHED = 1 << 10
    INTERNAL_ERROR = 1 << 11
    NOT_INJECTED = 1 << 12  # CUDA started, and the driver did not call us
    NO_UNIFIED_MEMORY = 1 << 13
    # Why a sample left CUPTI attached, or was not taken.
    SAMPLE_CANNOT_DETACH = 1 << 14
    SAMPLE_FOUND_NO_REST = 1 << 15
    SAMPLE_MET_OTHER_TOOL = 1 << 16  # in version 2 alone
    SAMPLE_SHARES_CUPTI = 1 << 17
    SAMPLE_MET_CONTEXTS = 1 << 18
    SAMPLE_MET_ENDLESS_WORK = 1 << 19
    STARTED_BY_PROGRAM = 1 << 23  # between cudaProfilerStart and cudaProfilerStop
    # The program can launch work from the GPU.
    HAS_DEVICE_RUNTIME = 1 << 24
    HAS_DEVICE_GRAPHS = 1 << 25
    DEVICE_GRAPHS_RECORDED = 1 << 26


# By CUPTI's numbers.
MEMORY_KINDS = (None, "pageable", "pinned", "device", "array", "managed", "device_static", "managed_static")
_DIRECTIONS = (None, "HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP")
_WAITS = (None, "event", "stream_wait_event", "stream", "context")
_COLLECTIVES = (None, *(each.name.title().replace("_", "") for each in Collective))
_NODE_KINDS = (
    *("kernel", "copy", "memset", "host", "graph", "empty", "event_wait", "event_record", "semaphore_signal"),
    *("semaphore_wait", "allocate", "free", "memory_operations", "conditional"),
)

_ALL_ONES = 2**32 - 1
_START = fields("i64", "start_ns", null=0)
_TIMES = fields("i64", "start_ns end_ns", null=0)
_CORRELATION = fields("i64", "correlation", null=0)
_WORK = _TIMES + _CORRELATION + fields("i64", "graph_node", null=0)
_THREAD = fields("u32", "thread", null=0)
_STREAM = fields("u32", "context stream", null=_ALL_ONES)
_PLACE = fields("u32", "device") + _STREAM + fields("u32", "graph", null=0)
_SOURCE = fields("u8", "source", labels=Source)
_SCOPE = (
    _TIMES,
    fields("i64", "id parent", null=0, since=3),
    text("name tags domain"),
    text("inputs", since=3),  # an operator's, as JSON: a list of model.signatures.Input
    _THREAD,
    fields("u8", "kind", labels=ScopeKind),
    _SOURCE,
    fields("u8", "has_runs", null=0, since=3),
)
DEVICE_ATTRIBUTES = fields(
    "i32",
    "compute_major compute_minor multiprocessors l2_bytes clock_khz warp_size max_threads_per_block "
    "max_blocks_per_multiprocessor registers_per_block registers_per_multiprocessor shared_bytes_per_block "
    "shared_bytes_per_block_optin shared_bytes_per_multiprocessor reserved_shared_bytes_per_block "
    "threads_per_multiprocessor memory_clock_khz memory_bus_bits",
    null=-1,
)

RECORDS = (
    row(
        0,
        "Kernel",
        "kernels",
        _WORK,
        fields("i64", "launch_number", null=0, since=3),
        fields("u32", "shape", is_column=False),
        text("capture_scope"),
    ),
    row(
        1,
        "Copy",
        "copies",
        _WORK,
        fields("i64", "bytes"),
        _PLACE,
        text("capture_scope"),
        fields("u32", "src_device dst_device src_context dst_context"),  # peer copies only
        fields("u32", "copy_count", null=0, since=3),
        fields("u8", "direction", labels=_DIRECTIONS),
        fields("u8", "src_kind dst_kind", labels=MEMORY_KINDS),
        fields("u8", "is_async"),
    ),
    row(
        2,
        "Memset",
        "memsets",
        _WORK,
        fields("i64", "bytes"),
        _PLACE,
        text("capture_scope"),
        fields("u32", "value"),
        fields("u32", "memory_kind", labels=MEMORY_KINDS),
    ),
    row(3, "Graph", "graphs", _TIMES, _CORRELATION, _PLACE),
    row(
        4,
        "ApiCall",
        "api_calls",
        _TIMES,
        _CORRELATION,
        text("name"),
        _THREAD,
        fields("i32", "result"),
        fields("u32", "is_driver", is_column=False),
    ),
    row(
        5,
        "Allocation",
        "allocations",
        _START,
        _CORRELATION,
        fields("i64", "address bytes"),
        fields("i64", "allocated_bytes reserved_bytes", null=-1, since=3),
        fields("i32", "device", null=-1),
        _THREAD,
        text("python", since=3),
        fields("u8", "operation", labels=Operation),
        fields("u8", "allocator", labels=Allocator),
        fields("u8", "memory_kind", labels=MEMORY_KINDS),
    ),
    row(
        6,
        "Sync",
        "syncs",
        _TIMES,
        _CORRELATION,
        fields("i64", "target_correlation", null=0, since=3),
        fields("u32", "kind", labels=_WAITS),
        _STREAM,
        fields("u32", "event", null=_ALL_ONES),
        fields("u32", "target_stream", null=_ALL_ONES, since=3),
    ),
    row(7, "Scope", "scopes", *_SCOPE),
    row(24, "ScopeRun", "scope_runs", _TIMES, fields("i64", "id"), text("name"), _THREAD, _SOURCE),
    row(
        25,
        "TensorRole",
        "tensor_roles",
        _START,
        fields("i64", "address bytes"),
        fields("i32", "device"),
        text("role layer"),
    ),
    row(8, "Counter", "counters", _START, fields("f64", "value"), text("name"), _THREAD),
    row(9, "Stack", "stacks", _START, _CORRELATION, text("python native")),
    row(28, "KernelLine", "kernel_lines", fields("i64", "blocks"), text("name previous_name python")),
    # Unified memory's migration or fault, in CUPTI's numbers. What the fields mean depends on the kind.
    row(
        10,
        "PageEvent",
        "unified_memory",
        _TIMES,
        fields("i64", "value", is_column=False),
        fields("i64", "address"),
        fields("u32", "kind flags source destination", is_column=False),
    ),
    # What the launches of a kernel tend to share.
    fact(
        11,
        "Shape",
        "shapes",
        fields("u32", "id", is_column=False),
        text("symbol"),
        _PLACE,
        fields("i32", "grid_x grid_y grid_z block_x block_y block_z"),
        fields("i32", "cluster_x cluster_y cluster_z", null=0),
        fields("i32", "registers static_shared_bytes dynamic_shared_bytes local_bytes"),
        fields("i32", "shared_carveout_percent", null=-1),
    ),
    fact(
        12,
        "Device",
        "devices",
        fields("char", "name", length=128),
        fields("u8", "uuid", length=16),
        fields("i64", "memory_bytes", null=-1),
        fields("i32", "ordinal"),
        DEVICE_ATTRIBUTES,
    ),
    # The window opened or closed at some point between these times. As the recording ends, end_ns is the
    # largest number. As the window opens, `why` tells whether it is a sample.
    fact(13, "Window", "windows", _TIMES, fields("i32", "is_open"), fields("u8", "why", labels=Pause)),
    fact(14, "Thread", "threads", _THREAD, text("name")),
    # With a reason code, the text is its sentence's `detail`. Without, it is the sentence.
    fact(15, "Note", "notes", text("text"), text("code", since=3)),
    # The provisional blocks that follow show what CUPTI held back at this time, and replace any before them.
    # They count only in a process's last segment, and only where that lacks the same records.
    fact(16, "Peek", "peeks", fields("i64", "time_ns")),
    # Scope records: those open now. The last such block tells of a killed process.
    fact(17, "OpenScopes", "open_scopes", *_SCOPE),
    row(
        19,
        "EventRecord",
        "event_records",
        _START,
        _CORRELATION,
        fields("u32", "device"),
        _STREAM,
        fields("u32", "event"),
    ),
    row(
        20,
        "GraphNode",
        "graph_nodes",
        fields("i64", "graph_node captured_ns", null=0),
        fields("u32", "graph"),
        _THREAD,
        fields("u32", "kind", labels=_NODE_KINDS),
    ),
    row(21, "GraphEdge", "graph_edges", fields("i64", "from_node to_node"), fields("u32", "graph")),
    # A graph launch, with the kernels and the records in all that it must make outside conditional nodes.
    fact(
        22,
        "Replay",
        "replays",
        _START,
        _CORRELATION,
        fields("i64", "kernels records"),
        fields("u32", "graph"),
        fields("u8", "conditionals", labels=Conditionals),
    ),
    # A communicator is NCCL's hash of it, or 0.
    row(
        26,
        "CollectiveCall",
        "collective_calls",
        _START,
        fields("i64", "group_ns correlation graph_node", null=0),
        fields("i64", "communicator", is_column=False),
        fields("i64", "sequence message_bytes", null=-1),
        fields("i32", "ranks rank peer", null=-1),
        _THREAD,
        fields("u8", "operation", labels=_COLLECTIVES),
    ),
    row(
        27,
        "Communicator",
        "communicators",
        _START,
        fields("i64", "communicator parent", is_column=False),
        fields("i64", "last_call_ns", null=0),
        fields("i64", "last_sequence last_message_bytes", null=-1),
        fields("i32", "ranks rank", null=-1),
        fields("i32", "split_key", is_column=False),
        fields("u8", "last_operation", labels=_COLLECTIVES),
    ),
)
TABLES = tuple(record.key for record in RECORDS if record.is_row)

# The checksum is zlib's CRC-32 of the fields before it and of the payload, which has `bytes` bytes.
BLOCK_HEADER = struct(
    "BlockHeader", fields("u32", "magic"), fields("u16", "version kind"), fields("u32", "bytes crc")
)


def _by_kind(name: str) -> tuple[Field, ...]:
    return fields("i64", name, length=11, until=2) + fields("i64", name, length=KIND_LIMIT, since=3)


LOSS = struct("Loss", fields("i64", "first_ns last_ns"), _by_kind("records"))
STATUS = struct(
    "Status",
    fields("u32", "version crc"),  # the checksum is of all that follows
    fields("i64", "sequence"),
    fields("i64", "pid parent_pid rank world_size"),  # -1 where unknown
    fields("i64", "start_ns updated_ns"),
    fields("i64", "observed_ns"),  # all that happened before this is written, or counted as lost
    fields("i64", "clock_offset_start_ns clock_offset_end_ns"),
    fields("i64", "control_generation"),  # the last one carried out
    fields("i64", "cupti_dropped"),
    fields("i64", "segment_bytes", since=3),  # written to all segments together
    fields("i64", "file_id", since=3),  # the status file's inode, which a copy of it does not have
    _by_kind("written"),
    fields(LOSS, "overload unwritten"),
    fields("u32", "flags cupti_error write_errno cupti_version driver_version samples_stayed_attached"),
    fields("char", "host", length=256),
    fields("char", "name", length=64),
    fields("char", "job", length=128),
)
CONTROL = struct(
    "Control",
    fields("i64", "version generation"),
    fields("i64", "from_ns until_ns"),  # the window
    fields("i64", "is_over"),  # the session has ended: finish and detach
)

"""Where the host was in its code.

Frames and callsites have keys that follow from their content, so their rows may repeat between parts.
"""

import pyarrow as pa

from warptrace.model.tables.columns import FLAG, INT, INTERVAL, LONG, PROCESS, TEXT

SCHEMAS: dict[str, pa.Schema] = {
    "frames": pa.schema(
        [
            ("frame", LONG),
            ("language", TEXT),  # python or native
            ("function", TEXT),
            ("file", TEXT),
            ("line", INT),
            ("library", TEXT),  # native only
            ("library_offset", LONG),
        ]
    ),
    # A frame, and the callsite that called it. The outermost has no parent.
    "callsites": pa.schema([("callsite", LONG), ("parent", LONG), ("frame", LONG)]),
    # The call stacks behind the call with this correlation.
    "stacks": pa.schema(
        [
            # For people to read: one frame a line, innermost first. Code follows the callsites.
            ("python", TEXT),
            ("native", TEXT),
            ("start_ns", LONG),
            *PROCESS,
            ("correlation", LONG),
            ("python_callsite", LONG),  # the innermost
            ("native_callsite", LONG),
        ]
    ),
    # A stack from which a thread launched a kernel, with so many blocks, right after another kernel.
    "kernel_lines": pa.schema(
        [("name", TEXT), ("previous_name", TEXT), ("blocks", LONG), ("python", TEXT), *PROCESS]
    ),
    # An imported sample may be an instant.
    # Where every call was traced, a row lasts until the thread's stack changes.
    "cpu_samples": pa.schema(
        [
            *INTERVAL,
            *PROCESS,
            ("thread", LONG),
            ("state", TEXT),  # running, sleeping, io or gil
            ("callsite", LONG),  # the innermost
            ("samples", INT),  # one, taken at the row's start; or several, between which nothing changed
            ("holds_gil", FLAG),
            ("thread_name", TEXT),
            ("parent_pid", INT),
        ]
    ),
}

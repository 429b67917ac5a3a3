"""What each way of recording adds to PyTorch's steps, against its peers."""

from benchmarks.capture import contenders
from benchmarks.capture.turns import compare, finish, pin
from benchmarks.capture.workers import hire, warm_up

PLAIN_PEERS = ["floor", "nsys", "torch.profiler"]
PLAIN = ["none", "warptrace", *PLAIN_PEERS]
WITH_CPU, WITH_SHAPES = "torch.profiler with CPU", "torch.profiler with CPU and shapes"
PEERS = {
    "warptrace": [*PLAIN_PEERS, "warptrace --no-host-samples"],
    "warptrace --torch": [WITH_CPU],
    "warptrace --torch-shapes": [WITH_SHAPES],
    "warptrace --stacks": [WITH_CPU],
    "nsys --python-sampling=true": ["nsys"],
}
TOOLS = list(dict.fromkeys([*PLAIN, *(each for tool, peers in PEERS.items() for each in (tool, *peers))]))
# The plain tools differ least, and so get a third process each.
PROCESSES = TOOLS * 2 + PLAIN


def measure(workers):
    """A turn's first order warms the caches."""
    warm_up(workers, "eager 300", "generate 2", "decode 2", "graph 5")
    pin(workers)
    plain = [each for each in workers if each.tool in PLAIN]
    compare(workers, "Eager operator", ["eager 200", "eager 1500"], 15, PEERS)
    compare(plain, "Graph replay", ["graph 5", "graph 200"], 3, PEERS)
    compare(workers, "generate(), 4 tokens", ["eager 200", "generate 1"], 7, PEERS)
    compare(workers, "Eager decode step", ["decode 1", "decode 4"], 5, PEERS)
    compare(plain, "Training step", ["train 1", "train 2", "release 1"], 1, PEERS)
    finish(workers)


def torch():
    tools = [tool for tool in PROCESSES if contenders.NSYS or not tool.startswith("nsys")]
    measure(hire(tools, contenders.TORCH_STEPS, copies=1))


def shapes():
    """Few tools, so that each can have many processes: two alike differ by 10% on a noisy host."""
    ours = "warptrace --torch-shapes"
    workers = hire(["none", "floor", ours, WITH_SHAPES], contenders.TORCH_STEPS, copies=6)
    warm_up(workers, "eager 300", "generate 3", "decode 2")
    pin(workers)
    peers = {ours: [WITH_SHAPES], "floor": [WITH_SHAPES]}
    compare(workers, "Eager operator", ["eager 200", "eager 1500"], 15, peers)
    compare(workers, "generate(), 4 tokens", ["generate 1", "generate 1"], 9, peers)
    compare(workers, "Eager decode step", ["decode 1", "decode 4"], 15, peers)
    finish(workers)

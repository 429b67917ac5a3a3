"""Each program's well-known fixes, in the order in which they are applied."""

CHAINS = {
    "gpt2": ["bf16 flash pad fused compile", "tf32"],
    "bert": ["bf16 flash fused compile"],
    "llama": ["pad compile"],
    "resnet": ["bf16 nhwc"],
    "segmenter": ["bf16 nhwc"],
    "vit": ["bf16 flash", "tf32"],
    "autoencoder": ["bf16 fused"],
    "sage": ["sparse tf32"],
    "decode": ["graph"],
    "flax": ["bf16 flash"],
    "haversine": ["fp32 fuse"],
    "t5": ["bf16 flash compile"],
    "whisper": ["bf16 flash pad", "flash bf16"],
    "moe": ["grouped fused"],
    "lora": ["bf16 flash compile"],
    "convnext": ["bf16 nhwc compile"],
    "efficientnet": ["bf16 nhwc compile"],
    "gcn": ["sparse tf32"],
    "lstm": ["bf16 pad"],
    "resnet18": ["compile"],
    "roberta": ["bf16 pad flash compile"],
    "neox": ["bf16 flash compile", "tf32"],
    "clip": ["bf16 flash compile"],
    "wav2vec": ["bf16 flash"],
    "wav2vec16": ["wide"],
    "vgg": ["bf16 nhwc"],
    "mobilenet": ["bf16 nhwc"],
    "swin": ["bf16 compile", "tf32"],
    "gin": ["sparse tf32"],
    "mixer": ["bf16"],
    "options": ["fp32 fuse"],
}
# The finding that names each fix.
FINDINGS = {
    "bf16": "full_precision",
    "tf32": "no_tf32",
    "fp32": "double_precision",
    "flash": "unfused_attention",
    "pad": "misaligned_matmul",
    "fused": "unfused_optimizer",
    "compile": "unfused_elementwise",
    "fuse": "unfused_elementwise",
    "nhwc": "layout_conversion",
    "graph": "launch_bound",
    "sparse": "unfused_aggregation",
    "grouped": "expert_loop",
    "wide": "grouped_convolution",
}
CONVOLUTIONAL = {
    "resnet",
    "segmenter",
    "convnext",
    "efficientnet",
    "resnet18",
    "vgg",
    "mobilenet",
    "wav2vec",
    "wav2vec16",
}
JAX, CUPY = {"flax", "mixer"}, {"haversine", "options"}
NOT_PYTORCH = JAX | CUPY


def pairs(program):
    """Each variant, a fix, and the variant with that fix too."""
    for chain in CHAINS[program]:
        before = "none"
        for fix in chain.split():
            after = fix if before == "none" else f"{before}+{fix}"
            yield before, fix, after
            before = after


def variants(program):
    return ["none", *(after for _, _, after in pairs(program))]

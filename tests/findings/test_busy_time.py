"""Findings about busy time, from kernels with their libraries' real names. Savings are worked out by hand."""

import json
import re

import pytest

from tests.efficiency.calls import Program, tensor
from tests.findings.test_rules import FULL, MS, US, loop, one_kernel, savings
from warptrace.analyzer.findings import plan
from warptrace.analyzer.findings.advice import advice_for, readers_of
from warptrace.analyzer.findings.communication_advice import remedies_for
from warptrace.report import TextReport
from warptrace.report.document import render_json

STEPS = 12
SGEMM = "void cutlass::Kernel2<cutlass_80_simt_sgemm_256x128_8x4_nn_align1>(Params)"
GEMM = "nvjet_sm90_tst_256x128_64x4_1x2_h_bz_coopA_TNT"
ODD_GEMM = "void cutlass::Kernel2<cutlass_75_tensorop_bf16_s1688gemm_bf16_128x128_tn_align1>(Params)"
CONVOLUTION = "sm90_xmma_fprop_implicit_gemm_bf16bf16_bf16f32_f32_nhwckrsc_nhwc_tilesize128x128x32"
TO_NHWC = "void cudnn::engines_precompiled::nchwToNhwcKernel<__nv_bfloat16, __nv_bfloat16, float>()"
SOFTMAX = "void (anonymous namespace)::softmax_warp_forward<float, float, float, 10, false, false>(float*)"
LOG_SOFTMAX = SOFTMAX.replace("10, false", "10, true")
EMBEDDING = "void at::native::vectorized_gather_kernel<16, long>(char*)"


def eager(functor, dtype="float"):
    return f"void at::native::vectorized_elementwise_kernel<4, at::native::{functor}<{dtype}> >(int)"


MUL, ADD, TANH = eager("MulFunctor"), eager("CUDAFunctor_add"), eager("tanh_kernel_cuda")
ATTENTION = [(GEMM, 100), (MUL, 200), (SOFTMAX, 400), (GEMM, 100)]


def record(folder, kernels, gpu="NVIDIA H200", **device):
    """Kernels are pairs of a name and microseconds. They may have a grid, or a layer and an operator call."""
    program = Program(folder, gpu)
    for name, value in {"compute_major": 9, **device}.items():
        setattr(program.writer.manifest.devices[0], name, value)
    for _ in range(STEPS):
        for name, us, *call in [(EMBEDDING, 0.001), *kernels]:
            if len(call) == 1:
                program.run(name, round(us * US), grid_x=call[0])
            elif call:
                with program.inside(call[0], source="module"), program.inside(*call[1]):
                    program.run(name, round(us * US))
            else:
                program.run(name, round(us * US))
    return program.finish()


def saved_us(session):
    findings = session.diagnosis().findings
    return {each.kind: pytest.approx(each.saving_per_step_ns / US, rel=0.03) for each in findings}


def test_products_without_tensor_cores(tmp_path):
    # On an H200, 70% of 67 TFLOP/s against 40% of 989 or of 495.
    expected = {"full_precision": 10_000 * (1 - 46.9 / 395.6), "no_tf32": 10_000 * (1 - 46.9 / 198)}
    session = record(tmp_path, [(SGEMM, 10_000)])
    assert saved_us(session) == expected
    assert [each.kind for each in session.diagnosis().plan.fixes] == ["full_precision"]


@pytest.mark.parametrize(
    ("kernel", "gpu"),
    [(SGEMM, "GeForce GTX 1080"), (GEMM, "NVIDIA H200"), ("my_sgemm(float*)", "NVIDIA H200")],
)
def test_no_precision_advice_without_tensor_cores_for_16_bits_or_the_programs_own_kernel(
    tmp_path, kernel, gpu
):
    assert saved_us(record(tmp_path, [(kernel, 10_000)], gpu)) == {}


@pytest.mark.parametrize(
    ("gpu", "capability", "saved"),
    [
        # An RTX 4090's 78.5 and 157 TFLOP/s, and its bandwidth, are both twice as much in 16 bits.
        # Its TF32 has the peak of FP32, whose products reach only three quarters as much.
        ("NVIDIA GeForce RTX 4070 Laptop GPU", (8, 9), {"full_precision": 6250, "no_tf32": 2500}),
        ("NVIDIA GeForce GTX 1660", (7, 5), {}),
        ("Tesla P100-PCIE-16GB", (6, 0), {}),
    ],
)
def test_an_unlisted_gpu_gains_as_its_generation_does(tmp_path, gpu, capability, saved):
    major, minor = capability
    assert (
        saved_us(record(tmp_path, [(SGEMM, 10_000)], gpu, compute_major=major, compute_minor=minor)) == saved
    )


def test_a_gpu_without_tf32_is_not_told_to_use_it(tmp_path):
    assert set(saved_us(record(tmp_path, [(SGEMM, 10_000)], "Tesla V100-SXM2-16GB"))) == {"full_precision"}


def test_shapes_tell_that_a_narrow_product_is_held_up_by_memory(tmp_path):
    # 8.6 GB take 2 ms at the reachable rate, so TF32 has nothing to gain.
    call = ("aten::mm", tensor(2**27, 8), tensor(8, 8))
    assert set(saved_us(record(tmp_path, [(SGEMM, 2_000, "head", call)]))) == {"full_precision"}


def test_a_misaligned_product_is_named_with_its_layer_and_size(tmp_path):
    call = ("aten::mm", tensor(4096, 768, dtype="bfloat16"), tensor(768, 30_001, dtype="bfloat16"))
    session = record(tmp_path, [(GEMM, 1_000), (ODD_GEMM, 2_000, "head", call)])
    assert saved_us(session) == {"misaligned_matmul": 2_000 * 0.82}
    (finding,) = json.loads(render_json(session, 10))["diagnosis"]["findings"]
    assert "30,001 would be 30,016" in finding["evidence"]
    assert (finding["places"], finding["lacks_shapes"]) == (["head"], False)
    assert finding["numbers"]["size"] == 30_001
    assert finding["numbers"]["flops_per_second"] == pytest.approx(2 * 4096 * 768 * 30_001 / 2e-3)


@pytest.mark.parametrize(
    ("first", "is_odd"),
    [
        (tensor(4097, 768, strides=(768, 1)), False),  # of tokens, in the forward pass
        (tensor(768, 4097, strides=(1, 768)), False),  # and in a weight's gradient
        (tensor(4097, 768, strides=(1, 4097)), True),
        (tensor(768, 4097), True),
    ],
)
def test_only_the_length_of_rows_in_memory_misaligns_a_product(tmp_path, first, is_odd):
    call = ("aten::mm", first, tensor(first.shape[1], 1024))
    assert ("misaligned_matmul" in saved_us(record(tmp_path, [(SGEMM, 5_000, "head", call)]))) == is_odd


@pytest.mark.parametrize(("gpu", "major", "option"), [("NVIDIA H200", 9, "bf16"), ("Tesla T4", 7, "fp16")])
def test_mixed_precision_is_advised_in_a_type_that_the_gpu_has(tmp_path, gpu, major, option):
    fix = record(tmp_path, [(SGEMM, 10_000)], gpu, compute_major=major).diagnosis().findings[0].fix
    assert f"`TrainingArguments` `{option}=True`" in fix
    assert ("bfloat16" in fix) == (option == "bf16")


@pytest.mark.parametrize("framework", [None, "server", "pytorch", "jax", "tensorflow", "cupy"])
@pytest.mark.parametrize("generates", [False, True])
def test_no_program_is_told_to_use_bf16_on_a_gpu_without_it(framework, generates):
    readers = readers_of("nvidia", framework, generates, lacks_bf16=True)
    fixes = advice_for("full_precision", readers).fix + remedies_for(["precision"], readers)
    assert re.search(r"float16|16F\b", fixes) and not re.search("bf16|bfloat|16BF", fixes)


@pytest.mark.parametrize(
    ("kernel", "options"),
    [(MUL, ["--torch-shapes", "--deep"]), ("loop_add_fusion", ["--deep"]), ("mine", ["--deep"])],
)
def test_time_without_advice_names_the_options_that_serve_its_framework(tmp_path, kernel, options):
    def step(recording, now):
        recording.kernel(now, 990 * US, GEMM)
        recording.kernel(now + 990 * US, 10 * US, kernel)

    (share,) = loop(tmp_path, MS, step).finish().diagnosis().unadvised
    assert re.findall("--[a-z-]+", share.explanation) == options


def test_time_without_advice_is_told_in_the_categories_own_words(tmp_path):
    (share,) = record(tmp_path, [(GEMM, 750), ("fused_moe_kernel", 250)]).diagnosis().unadvised
    assert "matrix product 75.0%, mixture of experts 25.0%" in share.explanation


def test_a_compiled_graphs_own_scope_is_no_layer(tmp_path):
    program = Program(tmp_path)
    for _ in range(STEPS):
        with program.inside("encode", source="user"):
            program.run(EMBEDDING, 1)
            with program.inside("## Call CompiledFxGraph f537jgmu ##", source="user"):
                program.run(SGEMM, 10 * MS)
    assert program.finish().diagnosis().findings[0].places == ["encode"]


def test_the_few_kernels_beside_graphs_that_were_recorded_whole_do_not_stand_for_the_step(tmp_path):
    def step(recording, now):
        recording.kernel(now, 2 * US, MUL)
        recording.work("graphs", now + 2 * US, MS - 2 * US, graph=1)

    session = loop(tmp_path, MS, step).finish()
    (share,) = session.diagnosis().unadvised
    assert session.efficiency() == []
    assert "`--graphs node`" in share.explanation


def test_pytorchs_time_between_the_operators_of_a_single_pass_is_not_starvation(tmp_path):
    program = Program(tmp_path)
    for number in range(200):
        program.now += 300 * US
        program.gpu_now = program.now + 5 * US
        program.run(eager(f"Functor{chr(0x100 + number)}"), 10 * US)
    session = program.finish()
    assert session.steps() == []
    assert "starved" not in {each.kind for each in session.diagnosis().findings}


def test_a_cold_pass_is_told_to_warm_up_and_not_to_load_data_sooner(tmp_path):
    program = Program(tmp_path)
    for number in range(60):
        with program.inside("aten::cudnn_convolution"):
            program.now += 5 * MS
            program.gpu_now = program.now + 5 * US
            program.run(eager(f"Functor{chr(0x100 + number)}"), 10 * US)
    (found,) = program.finish().diagnosis().findings
    assert "after a warm-up" in found.fix and "DataLoader" not in found.fix


def test_without_shapes_the_report_asks_for_them(tmp_path):
    text = " ".join(TextReport(record(tmp_path, [(ODD_GEMM, 2_000)])).render().split())
    assert "Record with `warptrace trace --torch-shapes`" in text
    assert "Numerics: Padding" in text


def test_fixes_of_the_same_kernels_are_not_counted_twice(tmp_path):
    session = record(tmp_path, [*ATTENTION, (ADD, 100), (TANH, 300), *ATTENTION])
    products = 4 * 0.3 * (100 - 3)  # their launch takes no less
    assert saved_us(session) == {"unfused_attention": 1_200 + products, "unfused_elementwise": 0.95 * 500}
    assert session.diagnosis().plan.fixes[-1].step_ns == pytest.approx((705 - products) * US, rel=0.01)


@pytest.mark.parametrize(
    "kernels",
    [
        [(GEMM, 100), (SOFTMAX, 400), (GEMM, 100)],  # a model's output
        [
            (GEMM, 100),
            (LOG_SOFTMAX, 400),
            (GEMM, 100),
            (EMBEDDING + "2", 1),
            (GEMM, 50),
            (LOG_SOFTMAX, 9),
            (GEMM, 9),
        ],
        [(GEMM, 100), (SOFTMAX, 400), (CONVOLUTION, 100), (SOFTMAX, 400), (GEMM, 100)],
    ],
)
def test_other_softmaxes_are_not_attention(tmp_path, kernels):
    assert saved_us(record(tmp_path, kernels)) == {}


def test_kernels_that_stand_alone_or_are_compiled_have_nothing_to_fuse(tmp_path):
    compiled = [(f"triton_poi_fused_add_{number}", 300) for number in range(3)]
    assert saved_us(record(tmp_path, [(GEMM, 100), (TANH, 300), (CONVOLUTION, 100), *compiled])) == {}


def test_a_kernel_that_took_no_time_is_replayed(tmp_path):
    assert set(saved_us(record(tmp_path, [(SGEMM, 1_000), (MUL, 0)]))) == {"full_precision", "no_tf32"}


def test_layout_conversions(tmp_path):
    assert saved_us(record(tmp_path, [(TO_NHWC, 300), (CONVOLUTION, 700)])) == {"layout_conversion": 300}


def by_groups(folder, product, group, streams):
    """A product of 1 ms, and 6 ms of a convolution on other streams."""
    program = Program(folder)
    program.writer.manifest.devices[0].compute_major = 9
    for _ in range(STEPS):
        program.run(EMBEDDING, 1)
        program.run(product, MS)
        for stream in range(streams):
            program.run(group, 6 * MS // streams, stream=13 + stream)
    return {each.kind: each for each in program.finish().diagnosis().findings}


@pytest.mark.parametrize("streams", [1, 4])
def test_a_grouped_convolution_that_left_the_tensor_cores(tmp_path, streams):
    found = by_groups(tmp_path, GEMM, "void implicit_convolve_sgemm<__nv_bfloat16, __nv_bfloat16>()", streams)
    saved = {kind: each.saving_per_step_ns / US for kind, each in found.items()}
    # 70% of 67 TFLOP/s against 40% of 495.
    expected = {"grouped_convolution": 6_000 * (1 - 46.9 / 198)} if streams > 1 else {}
    assert saved == pytest.approx(expected, rel=0.03)


def test_a_grouped_convolution_is_kept_out_of_16_bits(tmp_path):
    group = (
        "void cutlass__5x_cudnn::Kernel<cutlass_tensorop_s1688fprop_analytic_tf32_128x64_16x6_nhwc_align4>()"
    )
    finding = by_groups(tmp_path, SGEMM, group, 4)["full_precision"]
    assert "keep the grouped convolution in 32" in finding.fix
    assert [each.kernel for each in finding.kernels] == [SGEMM]


def test_a_norm_of_short_rows_is_compiled_to_the_speed_of_its_neighbours(tmp_path):
    norm = "void at::native::(anonymous namespace)::vectorized_layer_norm_kernel<float, float, false>(int)"
    roll = "void at::native::roll_cuda_kernel<float>(float const*)"
    session = record(tmp_path, [(GEMM, 1_000), (ADD, 200), (norm, 1_200), (roll, 100)])
    assert saved_us(session) == {"unfused_elementwise": 1_500 - (1.5 * 200 + 0.05 * 300)}


def test_adam_is_the_optimizers_and_not_the_compilers(tmp_path):
    adam = [
        (eager(name), 100) for name in ("lerp_scalar_kernel", "MulFunctor", "sqrt", "addcdiv_cuda_kernel")
    ]
    assert saved_us(record(tmp_path, [(GEMM, 1_000), *adam])) == {"unfused_optimizer": 300 * 0.62}


def test_cupy_is_advised_in_its_own_terms(tmp_path):
    names = [f"cupy_{each}__float64_float64" for each in ("sin", "cos", "sqrt")]
    recording = loop(
        tmp_path, 3 * MS, lambda own, now: [own.kernel(now + n * MS, MS, names[n]) for n in range(3)]
    )
    fixes = {each.kind: each.fix for each in recording.finish().diagnosis().findings}
    assert "cupy.float32" in fixes["double_precision"]
    assert "cupy.fuse" in fixes["unfused_elementwise"]
    assert "torch" not in "".join(fixes.values())


@pytest.mark.parametrize(
    ("kernel", "word", "others"),
    [
        ("void vllm::rms_norm_kernel<c10::BFloat16>()", "server", "DataLoader"),
        (MUL, "DataLoader", "server"),
        ("loop_add_fusion_3", "jax.device_put", "DataLoader"),
    ],
)
def test_a_starved_program_is_advised_in_its_framework(tmp_path, kernel, word, others):
    (finding,) = loop(tmp_path, 4 * MS, one_kernel(MS, kernel)).finish().diagnosis().findings
    assert word in finding.fix
    assert others not in finding.fix
    assert finding.numbers == {"gaps": 1, "host_percent": pytest.approx(75, abs=1)}


def test_token_generation_has_no_loader():
    assert "DataLoader" not in advice_for("starved", readers_of("nvidia", "pytorch", generates=True)).fix


@pytest.mark.parametrize(
    "kernel",
    [
        "void cudnn::bn_bw_1C11_kernel_new<float>()",
        "conv2d_c1_k1_nhwc_specialized",
        MUL,
        "triton_red_fused_sum_1",
    ],
)
def test_a_librarys_launch_shape_is_not_blamed(tmp_path, kernel):
    assert savings(loop(tmp_path, MS, one_kernel(MS, kernel, grid_x=33))) == {}


# One block fits on each of 132 multiprocessors.
@pytest.mark.parametrize(
    ("blocks", "expected"), [(133, {"tail_wave": 1000 * 131 / 264}), (132, {}), (1321, {})]
)
def test_tail_wave(tmp_path, blocks, expected):
    shape = FULL | {"grid_x": blocks, "block_x": 1024, "registers": 64}
    assert savings(loop(tmp_path, MS, one_kernel(MS, **shape))) == expected


def test_the_planner_stops_at_its_limit_of_replays(tmp_path, monkeypatch):
    kernels = [*ATTENTION, (SGEMM, 900), (ADD, 500), (TANH, 500), (ODD_GEMM, 900), *ATTENTION]
    assert len(record(tmp_path, kernels).diagnosis().plan.fixes) == 4
    monkeypatch.setattr(plan, "_MOST_REPLAYS", 8)
    assert len(record(tmp_path, kernels).diagnosis().plan.fixes) == 1


@pytest.mark.parametrize(("percent", "expected"), [(80, {"double_precision": 400}), (10, {})])
def test_counters_tell_of_fp64_in_the_programs_own_kernel(tmp_path, percent, expected):
    recording = loop(tmp_path, MS, one_kernel(MS))
    readings = {"fp64_rate": percent * 1e11, "fp64_peak": 1e13, "dram_rate": 1e9, "dram_peak": 1e12}
    for metric, value in readings.items():
        recording.add("metrics", kernel="k", metric=metric, value=value, launch=0)
    assert savings(recording) == expected


def test_narrower_arrays_gain_nothing_where_starting_the_blocks_takes_the_time(tmp_path):
    # 250,000 blocks took 153 us on an H200, in 64 bits and in 32.
    step = one_kernel(153 * US, "cupy_sqrt__float64_float64", grid_x=250_000, block_x=128)
    assert savings(loop(tmp_path, 153 * US, step)) == {}


def test_attention_that_fell_back_to_32_bits_is_not_blamed_on_autocast(tmp_path):
    layer = [(GEMM, 500), (SGEMM, 400), (SOFTMAX, 400), (SGEMM, 400)]
    assert set(saved_us(record(tmp_path, layer * 2))) == {"unfused_attention", "no_tf32"}


def test_a_convolutions_own_products_cannot_be_padded(tmp_path):
    assert saved_us(record(tmp_path, [(CONVOLUTION, 500), (ODD_GEMM, 500)])) == {}


@pytest.mark.parametrize(("us", "expected"), [(300, {"unfused_attention": 600 + 4 * 0.3 * 97}), (50, {})])
def test_xlas_fusions_are_a_softmax_if_they_outlast_a_product_by_heads(tmp_path, us, expected):
    program = Program(tmp_path)
    for _ in range(STEPS):
        program.run("wrapped_gather", 1)
        for _ in range(2):
            program.run(GEMM, 100 * US)
            program.run("fusion_7", us * US)
            with program.inside(
                "Thunk:#name=jit(f)/BNTS,BSNH->BTNH/dot_general,hlo_op=dot.1#", source="nvtx"
            ):
                program.run(GEMM, 100 * US)
    assert saved_us(program.finish()) == expected


def loss(classes):
    """The kernels of a language model's head on 8,192 tokens, with their grids in PyTorch 2.11."""
    softmax = "void at::native::cunn_SoftMaxBackward<4, float, float, float, LogSoftMaxBackwardEpilogue>()"
    cleared = [(eager("FillFunctor"), 1, 4096 * classes // 1024)] * 2
    gradient = ("void at::native::nll_loss_backward_reduce_cuda_kernel_2d<float, long>()", 1)
    return [(SGEMM, 10_000), *cleared, gradient, (softmax, 1, 8192), (SGEMM, 10_000), (SGEMM, 10_000)]


# A head with an odd vocabulary went from 37 ms to 15 on an H200, and a padded one to 3.
@pytest.mark.parametrize(("classes", "left"), [(50_257, 0.376), (30_522, 0.205), (50_304, 0.119)])
def test_the_grids_of_a_loss_tell_that_its_head_would_be_misaligned_in_16_bits(tmp_path, classes, left):
    session = record(tmp_path, loss(classes))
    assert saved_us(session)["full_precision"] == 30_000 * (1 - left)
    plan = session.diagnosis().plan.fixes
    assert ("misaligned_matmul" in [each.kind for each in plan]) == bool(classes % 8)
    assert plan[-1].step_ns == pytest.approx(3_550 * US, rel=0.06)


def test_a_misaligned_product_in_tf32_is_hardly_faster_in_16_bits(tmp_path):
    # Three of them took 15.1 ms on an H200, and 15.4 in BF16.
    odd = "void cutlass::Kernel2<cutlass_80_tensorop_s1688gemm_128x256_32x3_nt_align1>(Params)"
    findings = record(tmp_path, [(odd, 15_100)]).diagnosis().findings
    assert {each.kind: each.saving_percent < 10 for each in findings} == {
        "misaligned_matmul": False,
        "full_precision": True,
    }


def test_fused_attention_in_32_bits_gains_from_16_too(tmp_path):
    session = record(tmp_path, [("fmha_cutlassF_f32_aligned_64x64_rf_sm80(Params)", 10_000)])
    assert saved_us(session) == {"full_precision": 10_000 * (1 - 1.5 * 46.9 / 395.6)}


def test_elementwise_kernels_move_16_bits_only_once_they_are_fused_too(tmp_path):
    session = record(tmp_path, [(SGEMM, 10_000), (ADD, 2_000), (TANH, 2_000)])
    assert saved_us(session)["full_precision"] == 10_000 * (1 - 46.9 / 395.6)
    assert session.diagnosis().plan.fixes[-1].step_ns == pytest.approx((1_186 + 0.55 * 2_100) * US, rel=0.02)


def test_autocast_pays_for_the_casts_around_a_softmax(tmp_path):
    saved = saved_us(record(tmp_path, [(SGEMM, 10_000), (SOFTMAX, 2_000)]))
    assert saved["full_precision"] == 10_000 * (1 - 46.9 / 395.6) - 2_000 * 1.7


def test_a_batch_norm_that_leaves_cudnn_costs_until_the_channels_are_last(tmp_path):
    convolution = CONVOLUTION.replace("bf16bf16_bf16f32", "f32f32_tf32f32")
    norm = "void cudnn::bn_bw_1C11_kernel_new<float>()"
    session = record(tmp_path, [(TO_NHWC, 1_000), (convolution, 8_000), (norm, 5_000)])
    assert saved_us(session)["full_precision"] == 4_000 + 200 - 2_000
    assert session.diagnosis().plan.fixes[-1].step_ns == pytest.approx((4_000 + 3_500) * US, rel=0.01)


def test_compiling_a_convolutional_network_also_saves_its_conversions(tmp_path):
    session = record(tmp_path, [(TO_NHWC, 300), (CONVOLUTION, 700), (ADD, 200), (TANH, 200)])
    assert saved_us(session) == {"layout_conversion": 300, "unfused_elementwise": 300 + 190}
    assert [each.kind for each in session.diagnosis().plan.fixes] == [
        "layout_conversion",
        "unfused_elementwise",
    ]


def test_fused_attention_needs_no_copies_that_put_the_heads_first(tmp_path):
    strided = "void at::native::elementwise_kernel<128, 4, direct_copy_kernel_cuda(BFloat16)>(int)"
    layer = [(GEMM, 500), (strided, 70), *ATTENTION, (strided, 30), (GEMM, 500), (strided, 900), (GEMM, 9)]
    saved = saved_us(record(tmp_path, layer * 2))
    assert saved["unfused_attention"] == 2 * (600 + 100 + 2 * 0.3 * 97)


GATHER = "void at::native::vectorized_gather_kernel<16, int>(char*)"
SCATTER = "void at::native::indexFuncLargeIndex<float, long, unsigned int, 2, 2, -2, true, ReduceAdd>()"


@pytest.mark.parametrize(
    ("between", "expected"),
    [
        ([], {"unfused_aggregation": 3_200}),
        ([(MUL, 1_000)], {"unfused_aggregation": 4_200}),
        ([(eager("exp_kernel_cuda"), 1_000)], {}),  # attention over the edges
        ([(GEMM, 1_000)], {}),  # a network on each edge
    ],
)
def test_rows_that_are_gathered_only_to_be_summed(tmp_path, between, expected):
    assert (
        saved_us(record(tmp_path, [(GEMM, 2_000), (GATHER, 1_000), *between, (SCATTER, 3_000)])) == expected
    )


@pytest.mark.parametrize(("kernel", "is_warned"), [("pytorch_flash::flash_fwd_kernel", True), (GEMM, False)])
def test_who_has_attention_is_told_how_to_keep_it_fused_when_compiling(tmp_path, kernel, is_warned):
    (finding,) = record(tmp_path, [(kernel, 100), (MUL, 200), (ADD, 200)]).diagnosis().findings
    assert ("`attention_mask`" in finding.fix) == is_warned


@pytest.mark.parametrize("router", ["at::native::sbtopk::gatherTopK<float>", MUL])
def test_experts_that_are_run_one_by_one(tmp_path, router):
    program = Program(tmp_path)
    select = "void at_cuda_detail::cub::DeviceSelectSweepKernel<long>()"
    for _ in range(STEPS):
        for name in [SOFTMAX, router, *[select, GATHER, GEMM, SCATTER] * 16]:
            program.now += 50 * US
            program.gpu_now = program.now + 5 * US
            program.run(name, 10 * US)
    findings = {each.kind: each for each in program.finish().diagnosis().findings}
    assert ("expert_loop" in findings) == (router != MUL)
    if loop := findings.get("expert_loop"):
        # Of 66 launches of 50 us, 59 go. The GPU then sets the pace, with 6 kernels of 10 us and 60 of 7.
        assert (loop.numbers["experts"], loop.saving_percent) == (16, pytest.approx(85, abs=3))


@pytest.mark.parametrize(("kernel", "fell_back"), [(eager("isneginf_kernel_impl"), True), (MUL, False)])
def test_who_already_calls_fused_attention_is_told_that_it_fell_back(tmp_path, kernel, fell_back):
    findings = (
        record(tmp_path, [(GEMM, 100), (SOFTMAX, 400), (kernel, 9), (GEMM, 100)] * 2).diagnosis().findings
    )
    assert ("fell back" in findings[0].fix) == fell_back


# On an H200, PyTorch's kernels took 7.5 ms and cuDNN's 1.9; cuDNN's in FP32 23 ms, and in BF16 3.4.
@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (
            "void at::native::conv_depthwise2d_forward_kernel<5, c10::BFloat16, int>()",
            {"layout_conversion": 7_500},
        ),
        ("void at::native::conv_depthwise2d_forward_kernel<5, float, int>()", {}),
        (
            "void cudnn::cnn::wgrad2d_grouped_direct_kernel<false, true, int, float>()",
            {"full_precision": 8_500},
        ),
    ],
)
def test_depthwise_convolutions_are_fast_only_in_16_bits_with_the_channels_last(tmp_path, kernel, expected):
    assert saved_us(record(tmp_path, [(kernel, 10_000)])) == expected

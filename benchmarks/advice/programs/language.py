"""Transformers' models of text and speech."""

from benchmarks.advice.programs.steps import DEVICE, attention, compiled, infer, repeat, train


def train_transformer(model, fixes, foreach=None, **inputs):
    import torch

    kind = {"fused": True} if "fused" in fixes else {"foreach": foreach}
    trained = [each for each in model.train().parameters() if each.requires_grad]
    optimizer = torch.optim.AdamW(trained, 1e-5, **kind)
    model = compiled(model, fixes)
    return train(lambda: model(**inputs).loss, optimizer, fixes)


def gpt2(fixes, batch=8):
    """Four layers of GPT-2, in training."""
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    words = 50304 if "pad" in fixes else 50257
    config = GPT2Config(n_layer=4, vocab_size=words, use_cache=False, attn_pdrop=0.0, **attention(fixes))
    with torch.device(DEVICE):
        model, tokens = GPT2LMHeadModel(config), torch.randint(50257, (batch, 1024))
    return train_transformer(model, fixes, foreach=False, input_ids=tokens, labels=tokens)


def bert(fixes, batch=48):
    """Four layers of BERT, fine-tuned to classify."""
    import torch
    from transformers import BertConfig, BertForSequenceClassification

    with torch.device(DEVICE):
        model = BertForSequenceClassification(BertConfig(num_hidden_layers=4, **attention(fixes)))
        tokens, labels = torch.randint(30000, (batch, 512)), torch.randint(2, (batch,))
    # The advice to compile says to pass a mask. Without one, the compiled model loses fused attention.
    mask = torch.ones_like(tokens) if "compile" in fixes else None
    return train_transformer(model, fixes, input_ids=tokens, attention_mask=mask, labels=labels)


def small_llama(width, layers):
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 1024, "num_attention_heads": 16, "num_key_value_heads": 4}
    config = LlamaConfig(intermediate_size=width, num_hidden_layers=layers, tie_word_embeddings=True, **sizes)
    with torch.device(DEVICE):
        return LlamaForCausalLM(config)


def llama(fixes, batch=12):
    """A small Llama in mixed-precision training, whose MLP is 8/3 as wide as the model, unrounded."""
    import torch

    model = small_llama(2752 if "pad" in fixes else 2730, 3)
    tokens = torch.randint(32000, (batch, 1024), device=DEVICE)
    return train_transformer(model, fixes | {"bf16"}, input_ids=tokens, labels=tokens, use_cache=False)


def decode(fixes, batch=1):
    """One token of a small Llama, with a static cache."""
    import torch
    from transformers import StaticCache

    model = small_llama(2816, 8).bfloat16().eval()
    cache = StaticCache(config=model.config, max_cache_len=256)
    with torch.device(DEVICE):
        prompt, position = torch.randint(1000, (batch, 64)), torch.tensor([[64]])
        known = {"position_ids": position, "attention_mask": torch.zeros(batch, 1, 1, 256).bfloat16()}
    token, forward = prompt[:, :1].clone(), torch.no_grad()(model)
    forward(prompt, past_key_values=cache)

    def step():
        forward(token, past_key_values=cache, **known).logits.argmax(-1)

    step()
    if "graph" not in fixes:
        return repeat(step)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    graph.tensors = step  # the graph reads them, so they must outlive this call
    return repeat(graph.replay)


def t5(fixes, batch=32):
    """T5 with two layers on each side, trained to summarize."""
    import torch
    from transformers import T5Config, T5ForConditionalGeneration

    sizes = {"d_model": 768, "d_ff": 2048, "num_heads": 12, "num_layers": 2, "decoder_start_token_id": 0}
    config = T5Config(feed_forward_proj="gated-gelu", use_cache=False, **sizes, **attention(fixes))
    with torch.device(DEVICE):
        model = T5ForConditionalGeneration(config)
        tokens, labels = torch.randint(32000, (batch, 512)), torch.randint(32000, (batch, 128))
    if "flash" in fixes:  # the advice says to make a position bias contiguous
        for layer in (each for each in model.modules() if hasattr(each, "relative_attention_bias")):
            layer.compute_bias = lambda *a, old=layer.compute_bias, **k: old(*a, **k).contiguous()
    mask = torch.ones_like(tokens)
    return train_transformer(model, fixes, input_ids=tokens, attention_mask=mask, labels=labels)


def whisper(fixes, batch=24):
    """Whisper with two layers on each side, trained on 30 s of sound."""
    import torch
    from transformers import WhisperConfig, WhisperForConditionalGeneration

    sizes = {"layers": 2, "attention_heads": 8, "ffn_dim": 2048}
    sides = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    words = 51904 if "pad" in fixes else 51865
    config = WhisperConfig(vocab_size=words, d_model=512, use_cache=False, **sides, **attention(fixes))
    with torch.device(DEVICE):
        model = WhisperForConditionalGeneration(config)
        sound, labels = torch.randn(batch, 80, 3000), torch.randint(50000, (batch, 256))
    return train_transformer(model, fixes, input_features=sound, labels=labels)


def moe(fixes, batch=8):
    """Two layers of Qwen3's mixture of 16 experts, trained in BF16."""
    import torch
    from transformers import Qwen3MoeConfig, Qwen3MoeForCausalLM

    sizes = {"hidden_size": 1024, "num_attention_heads": 8, "num_hidden_layers": 2, "vocab_size": 32000}
    experts = {"num_experts": 16, "num_experts_per_tok": 4, "moe_intermediate_size": 768}
    kind = "grouped_mm" if "grouped" in fixes else "eager"
    config = Qwen3MoeConfig(experts_implementation=kind, use_cache=False, **sizes, **experts)
    with torch.device(DEVICE):
        model, tokens = Qwen3MoeForCausalLM(config).bfloat16(), torch.randint(32000, (batch, 1024))
    return train_transformer(model, fixes, input_ids=tokens, labels=tokens)


def lora(fixes, batch=4):
    """PEFT's low-rank adapters, trained on two layers of Qwen2 with heads of 128."""
    import torch
    from peft import LoraConfig, get_peft_model
    from transformers import Qwen2Config, Qwen2ForCausalLM

    sizes = {"hidden_size": 1536, "intermediate_size": 4480, "num_hidden_layers": 2, "vocab_size": 32000}
    heads = {"num_attention_heads": 12, "num_key_value_heads": 2}
    config = Qwen2Config(use_cache=False, **sizes, **heads, **attention(fixes))
    with torch.device(DEVICE):
        model = get_peft_model(
            Qwen2ForCausalLM(config), LoraConfig(r=16, target_modules=["q_proj", "v_proj"])
        )
        tokens = torch.randint(32000, (batch, 2048))
    return train_transformer(model, fixes, input_ids=tokens, labels=tokens)


def lstm(fixes, batch=512):
    """A two-layer LSTM that predicts the next of 33,278 words, as in PyTorch's examples."""
    import torch
    from torch import nn

    words = 33280 if "pad" in fixes else 33278
    with torch.device(DEVICE):
        model = nn.ModuleList([nn.Embedding(words, 1024), nn.LSTM(1024, 1024, 2), nn.Linear(1024, words)])
        tokens = torch.randint(33278, (35, batch))
    embed, recur, predict = model

    def loss():
        return nn.functional.cross_entropy(predict(recur(embed(tokens))[0]).flatten(0, 1), tokens.flatten())

    return train(loss, torch.optim.SGD(model.parameters(), 0.1), fixes)


def roberta(fixes, batch=24):
    """Four layers of RoBERTa, trained to fill in masked words."""
    import torch
    from transformers import RobertaConfig, RobertaForMaskedLM

    words = 50304 if "pad" in fixes else 50265
    config = RobertaConfig(vocab_size=words, num_hidden_layers=4, **attention(fixes))
    with torch.device(DEVICE):
        model, tokens = RobertaForMaskedLM(config), torch.randint(3, 50000, (batch, 384))
    mask = torch.ones_like(tokens)
    return train_transformer(model, fixes, input_ids=tokens, attention_mask=mask, labels=tokens)


def neox(fixes, batch=6):
    """Three layers of GPT-NeoX as wide as Pythia's 410M, in training."""
    import torch
    from transformers import GPTNeoXConfig, GPTNeoXForCausalLM

    sizes = {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 16, "vocab_size": 50304}
    config = GPTNeoXConfig(num_hidden_layers=3, use_cache=False, **sizes, **attention(fixes))
    with torch.device(DEVICE):
        model, tokens = GPTNeoXForCausalLM(config), torch.randint(50000, (batch, 2048))
    mask = torch.ones_like(tokens) if "compile" in fixes else None
    return train_transformer(model, fixes, input_ids=tokens, attention_mask=mask, labels=tokens)


def clip(fixes, batch=192):
    """CLIP with three layers in each tower and patches of 16, in training."""
    import torch
    from transformers import CLIPConfig, CLIPModel

    tower = {"num_hidden_layers": 3}
    config = CLIPConfig(text_config=tower, vision_config=tower | {"patch_size": 16}, **attention(fixes))
    with torch.device(DEVICE):
        model = CLIPModel(config)
        images, tokens = torch.randn(batch, 3, 224, 224), torch.randint(49000, (batch, 77))
    return train_transformer(model, fixes, input_ids=tokens, pixel_values=images, return_loss=True)


def transcribe(fixes, batch, keeps_groups_wide):
    import torch
    from transformers import Wav2Vec2Config, Wav2Vec2ForCTC

    with torch.device(DEVICE):
        model = Wav2Vec2ForCTC(Wav2Vec2Config(num_hidden_layers=6, **attention(fixes))).eval()
        sound = torch.randn(batch, 320_000)
    if keeps_groups_wide:
        grouped = model.wav2vec2.encoder.pos_conv_embed
        wide = torch.autocast(DEVICE, enabled=False)(grouped.forward)
        grouped.forward = lambda x: wide(x.float())
    return infer(model, sound, fixes)


def wav2vec(fixes, batch=16):
    """Six layers of wav2vec 2.0, transcribing 20 s of sound. The advice leaves one layer out of autocast."""
    return transcribe(fixes, batch, "bf16" in fixes)


def wav2vec16(fixes, batch=16):
    """The same, under autocast from the start."""
    return transcribe(fixes | {"bf16"}, batch, "wide" in fixes)

"""Programs whose step is not plain PyTorch."""

from benchmarks.advice.programs.steps import DEVICE, repeat


def autoencoder(fixes, batch=8192):
    """A wide autoencoder under Lightning's Trainer."""
    import itertools

    import lightning
    import torch
    from lightning.pytorch.plugins.environments import LightningEnvironment

    class Autoencoder(lightning.LightningModule):
        def __init__(self, go):
            super().__init__()
            widths = itertools.pairwise([784, 4096, 4096, 2048, 256, 2048, 4096, 4096, 784])
            layers = [(torch.nn.Linear(*each, device=DEVICE), torch.nn.ReLU()) for each in widths]
            self.go, self.layers = go, torch.nn.Sequential(*itertools.chain(*layers))

        def on_train_batch_start(self, batch, batch_idx):
            return None if self.go() else -1

        def training_step(self, batch, batch_idx):
            return torch.nn.functional.mse_loss(self.layers(batch), batch)

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 1e-5, fused="fused" in fixes or None)

    def loop(go):
        trainer = lightning.Trainer(
            accelerator=DEVICE,
            devices=1,
            plugins=[LightningEnvironment()],  # or it starts MPI
            precision="bf16-mixed" if "bf16" in fixes else "32-true",
            max_epochs=1,
            barebones=True,
        )
        trainer.fit(Autoencoder(go), itertools.repeat(torch.rand(batch, 784, device=DEVICE)))

    return loop


def train_flax(model, optimizer, shape, dtype):
    import jax
    import optax

    key = jax.random.key(0)
    x = jax.random.normal(key, shape, dtype)
    weights = jax.jit(model.init)(key, x)

    @jax.jit
    def update(weights, moments, x):
        gradients = jax.grad(lambda each: (model.apply(each, x).astype("float32") ** 2).mean())(weights)
        changes, moments = optimizer.update(gradients, moments, weights)
        return optax.apply_updates(weights, changes), moments

    state = [weights, jax.jit(optimizer.init)(weights)]

    def step():
        state[:] = update(*state, x)

    return repeat(step)


def flax(fixes, batch=8):
    """Two transformer layers in Flax, trained by Optax under jit."""
    import jax
    import optax
    from flax import linen

    dtype = jax.numpy.bfloat16 if "bf16" in fixes else jax.numpy.float32
    implementation = "cudnn" if "flash" in fixes and DEVICE == "cuda" else "xla"

    class Encoder(linen.Module):
        @linen.compact
        def __call__(self, x):
            for _ in range(2):
                y = linen.LayerNorm(dtype=dtype)(x)
                heads = [linen.Dense(768, dtype=dtype)(y).reshape(batch, -1, 12, 64) for _ in range(3)]
                y = jax.nn.dot_product_attention(*heads, implementation=implementation)
                x += linen.Dense(768, dtype=dtype)(y.reshape(x.shape))
                y = linen.Dense(3072, dtype=dtype)(linen.LayerNorm(dtype=dtype)(x))
                x += linen.Dense(768, dtype=dtype)(linen.gelu(y))
            return x

    return train_flax(Encoder(), optax.adamw(1e-5), (batch, 1024, 768), dtype)


def haversine(fixes, batch=32):
    """The mean great-circle distance between `batch` million pairs of places, in CuPy."""
    import cupy

    def distances(north, east, other_north, other_east):
        along, across = cupy.sin((other_north - north) * 0.5), cupy.sin((other_east - east) * 0.5)
        chord = along * along + cupy.cos(north) * cupy.cos(other_north) * across * across
        return cupy.arcsin(cupy.sqrt(chord)) * 12742

    dtype = "float32" if "fp32" in fixes else "float64"
    places = [cupy.linspace(0.1 * each, 1 - 0.2 * each, batch * 10**6).astype(dtype) for each in range(4)]
    function = cupy.fuse()(distances) if "fuse" in fixes else distances
    return repeat(lambda: float(function(*places).sum()))


def mixer(fixes, batch=32):
    """Four blocks of an MLP-Mixer in Flax, trained by Optax under jit."""
    import jax
    import optax
    from flax import linen

    dtype = jax.numpy.bfloat16 if "bf16" in fixes else jax.numpy.float32

    class Mixer(linen.Module):
        @linen.compact
        def __call__(self, x):
            def mix(y, width):
                return linen.Dense(y.shape[-1], dtype=dtype)(linen.gelu(linen.Dense(width, dtype=dtype)(y)))

            for _ in range(4):
                x += mix(linen.LayerNorm(dtype=dtype)(x).swapaxes(1, 2), 384).swapaxes(1, 2)
                x += mix(linen.LayerNorm(dtype=dtype)(x), 3072)
            return x

    return train_flax(Mixer(), optax.adam(1e-5), (batch, 256, 768), dtype)


def options(fixes, batch=40):
    """The mean price of `batch` million call options by Black and Scholes's formula, in CuPy."""
    import cupy
    from cupyx.scipy.special import erf

    def prices(spot, strike, years):
        spread = 0.3 * cupy.sqrt(years)
        upper = (cupy.log(spot / strike) + 0.065 * years) / spread
        held, exercised = (0.5 + 0.5 * erf(each * 0.70710678) for each in (upper, upper - spread))
        return spot * held - strike * cupy.exp(-0.02 * years) * exercised

    dtype = "float32" if "fp32" in fixes else "float64"
    terms = [cupy.linspace(*ends, batch * 10**6).astype(dtype) for ends in ((5, 30), (1, 100), (0.25, 10))]
    function = cupy.fuse()(prices) if "fuse" in fixes else prices
    return repeat(lambda: float(function(*terms).sum()))

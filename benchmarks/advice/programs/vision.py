"""Models of images."""

from benchmarks.advice.programs.steps import DEVICE, attention, compiled, infer, train


def in_layout(fixes, model, images):
    import torch

    layout = torch.channels_last if "nhwc" in fixes else torch.contiguous_format
    return model.to(memory_format=layout), images.contiguous(memory_format=layout)


def classify(model, batch, fixes, optimizer):
    """Trains on a batch that is on the GPU already."""
    import torch

    model, images = in_layout(fixes, model, torch.randn(batch, 3, 224, 224, device=DEVICE))
    model, labels = compiled(model, fixes), torch.randint(1000, (batch,), device=DEVICE)
    return train(lambda: torch.nn.functional.cross_entropy(model(images), labels), optimizer, fixes)


def train_torchvision(name, batch, fixes, rate=0.01):
    import torch
    import torchvision

    with torch.device(DEVICE):
        model = torchvision.models.get_model(name)
    return classify(model, batch, fixes, torch.optim.SGD(model.parameters(), rate, 0.9))


def vit(fixes, batch=192):
    """Six layers of a vision transformer, in inference."""
    import torch
    from transformers import ViTConfig, ViTModel

    with torch.device(DEVICE):
        model = ViTModel(ViTConfig(num_hidden_layers=6, **attention(fixes))).eval()
        images = torch.randn(batch, 3, 224, 224)
    return infer(model, images, fixes)


def resnet(fixes, batch=128):
    """torchvision's ResNet-50, in training."""
    return train_torchvision("resnet50", batch, fixes)


def resnet18(fixes, batch=256):
    """ResNet-18 in mixed-precision training, with its channels first."""
    return train_torchvision("resnet18", batch, fixes | {"bf16"})


def segmenter(fixes, batch=16):
    """torchvision's fully convolutional network, in inference."""
    import torch
    import torchvision

    with torch.device(DEVICE):
        model = torchvision.models.segmentation.fcn_resnet50(weights_backbone=None).eval()
        return infer(*in_layout(fixes, model, torch.randn(batch, 3, 384, 384)), fixes)


def convnext(fixes, batch=128):
    """Five blocks of timm's ConvNeXt, in training."""
    import timm
    import torch

    model = timm.create_model("convnext_tiny", depths=(1, 1, 2, 1)).to(DEVICE)
    return classify(model, batch, fixes, torch.optim.AdamW(model.parameters(), 1e-5))


def efficientnet(fixes, batch=256):
    """timm's EfficientNet-B0, in inference."""
    import timm
    import torch

    model = timm.create_model("efficientnet_b0").to(DEVICE).eval()
    return infer(*in_layout(fixes, model, torch.randn(batch, 3, 224, 224, device=DEVICE)), fixes)


def vgg(fixes, batch=64):
    """torchvision's VGG-16 with batch norms, in training."""
    return train_torchvision("vgg16_bn", batch, fixes, rate=0.001)


def mobilenet(fixes, batch=160):
    """torchvision's MobileNetV2, in training."""
    return train_torchvision("mobilenet_v2", batch, fixes)


def swin(fixes, batch=256):
    """Eight blocks of torchvision's Swin transformer, in inference."""
    import torch
    from torchvision.models import SwinTransformer

    model = SwinTransformer([4, 4], 96, [2, 2, 2, 2], [3, 6, 12, 24], [7, 7]).to(DEVICE).eval()
    return infer(model, torch.randn(batch, 3, 224, 224, device=DEVICE), fixes)

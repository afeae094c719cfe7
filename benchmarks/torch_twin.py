"""The three training steps in PyTorch, for timing and as an independent check. It imports nothing of denoise-jax.

Parameters are nested dicts under Flax's names. Images are NHWC, which convolutions see as channels-last without a copy.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

Tree = dict[str, Any]


def from_flax(tree: Tree, device: str, path: str = "") -> Tree:
    """Also for gradients, which have the parameters' layout."""
    converted: Tree = {}
    for name, own in tree.items():
        if isinstance(own, dict):
            converted[name] = from_flax(own, device, f"{path}/{name}")
            continue
        values = torch.tensor(own, device=device)
        if values.ndim == 4:
            values = values.flip(0, 1).permute(2, 3, 0, 1) if "ConvTranspose" in path else values.permute(3, 2, 0, 1)
            values = values.clone(memory_format=torch.channels_last)
        converted[name] = values.requires_grad_()
    return converted


def leaves(tree: Tree) -> Iterator[Tensor]:
    for _, own in sorted(tree.items()):
        yield from leaves(own) if isinstance(own, dict) else [own]


def _on_nchw(function: Callable[..., Tensor], x: Tensor, *arguments: Any, **options: Any) -> Tensor:
    return function(x.permute(0, 3, 1, 2), *arguments, **options).permute(0, 2, 3, 1)


def conv(p: Tree, x: Tensor, stride: int = 1, padding: int | None = None) -> Tensor:
    padding = p["kernel"].shape[-1] // 2 if padding is None else padding
    return _on_nchw(F.conv2d, x, p["kernel"], p.get("bias"), stride, padding)


def norm(p: Tree, x: Tensor) -> Tensor:
    return _on_nchw(F.batch_norm, x, None, None, p["scale"], p["bias"], training=True)


def fold(x: Tensor, k: int) -> Tensor:
    n, h, w, c = x.shape
    return x.reshape(n, h // k, k, w // k, k, c).transpose(2, 3).reshape(n, h // k, w // k, -1)


def unfold(x: Tensor, k: int) -> Tensor:
    n, h, w, _ = x.shape
    return x.reshape(n, h, w, k, k, -1).transpose(2, 3).reshape(n, h * k, w * k, -1)


def box(x: Tensor, radius: int) -> Tensor:
    return _on_nchw(lambda y: F.avg_pool2d(F.pad(y, [radius] * 4, mode="replicate"), 2 * radius + 1, 1), x)


def trunk(p: Tree, batch: Tree) -> Tensor:
    def block(number: int, x: Tensor) -> Tensor:
        own = p[f"ModulatedBlock_{number}"]
        modulation = batch["code"] / 8 @ own["Dense_0"]["kernel"] + own["Dense_0"]["bias"]
        gain, shift = modulation[:, None, None].chunk(2, -1)
        return x + conv(own["Conv_1"], F.silu(conv(own["Conv_0"], x) * (1 + gain) + shift))

    images, unit = batch["noisy"], 2 * batch["unit"]
    blocks = fold((images - batch["black"]) / unit, 2)
    surroundings = box(blocks.mean(-1, keepdim=True), 2)
    detail = blocks - surroundings
    fine = block(0, conv(p["Conv_0"], torch.cat([8 * torch.asinh(detail / 8), torch.asinh(surroundings / 4)], -1)))
    middle = block(1, conv(p["Conv_1"], fold(fine, 2)))
    x = block(3, block(2, conv(p["Conv_2"], fold(middle, 2))))
    x = block(4, middle + unfold(conv(p["Conv_3"], x), 2))
    shift, gate, guess = conv(p["Conv_5"], block(5, fine + unfold(conv(p["Conv_4"], x), 2))).chunk(3, -1)
    correction = unit * unfold(shift + torch.sigmoid(4 * gate - 2.5) * (guess - detail), 2)
    cells = box(box(_on_nchw(F.avg_pool2d, correction, 8), 1), 1)
    return images + correction - _on_nchw(F.interpolate, cells, scale_factor=8, mode="bilinear")


def round_loss(p: Tree, batch: Tree, settings: Tree) -> Tensor:
    """Making the noise is left out, in PyTorch's favour."""
    return (batch["weight"] * (trunk(p, batch) - batch["target"]).square().mean((1, 2, 3))).mean()


def dncnn(p: Tree, images: Tensor) -> Tensor:
    hidden = len(p) // 2 - 1
    x = F.relu(conv(p["Conv_0"], images))
    for at in range(hidden):
        x = F.relu(norm(p[f"BatchNorm_{at}"], conv(p[f"Conv_{at + 1}"], x)))
    return images - conv(p[f"Conv_{hidden + 1}"], x)


def generate(p: Tree, batch: Tree) -> tuple[Tensor, Tensor, Tensor]:
    """Generated noise, a generated noisy image, and the cycle loss."""
    x = batch["latent"][:, None, None]
    for at in range(5):
        kernel = p["g1"][f"ConvTranspose_{at}"]["kernel"]
        x = _on_nchw(F.conv_transpose2d, x, kernel, stride=2 if at else 1, padding=1 if at else 0)
        x = F.relu(norm(p["g1"][f"BatchNorm_{at}"], x)) if at < 4 else torch.tanh(x)
    clean = torch.sigmoid(dncnn(p["g2"], batch["noisy"]))
    return x, clean + x, (batch["noisy"] - dncnn(p["g3"], clean)).abs().mean()


def distances(p: Tree, batch: Tree, noise: Tensor, noisy: Tensor) -> tuple[Tensor, Tensor]:
    def score(own: Tree, x: Tensor) -> Tensor:
        for at in range(3):
            x = F.leaky_relu(norm(own[f"BatchNorm_{at}"], conv(own[f"Conv_{at}"], x, 2, 1)), 0.2)
        return conv(own["Conv_3"], x, padding=0).mean(dtype=own["Conv_3"]["kernel"].dtype)

    f1, f2 = p["f1"], p["f2"]
    return score(f1, batch["noise"]) - score(f1, noise), score(f2, batch["noisy"]) - score(f2, noisy)


def generator_loss(p: Tree, batch: Tree, settings: Tree) -> Tensor:
    noise, noisy, cycle = generate(p, batch)
    of_noise, of_images = distances(p, batch, noise, noisy)
    return 5 * of_noise + of_images + 10 * cycle


def principal_part(features: Tensor, count: int) -> Tensor:
    with torch.autocast(features.device.type, enabled=False):
        pixels = features.float().flatten(1, 2)
        mean = pixels.mean(1, keepdim=True)
        centred = pixels - mean
        basis = torch.linalg.eigh((centred.mT @ centred).detach() / pixels.shape[1])[1][..., -count:]
        return (centred @ basis @ basis.mT + mean).reshape(features.shape)


def selective_block(p: Tree, x: Tensor, settings: Tree) -> Tensor:
    branches: list[Tensor] = []
    last = x
    for at, size in enumerate((3, 5, 7)):
        source, factor = last if settings["cascade"] else x, 2**at if settings["cascade"] and settings["pyramid"] else 1
        last = F.leaky_relu(conv(p[f"branch_{size}"], _on_nchw(F.avg_pool2d, source, 2) if factor > 1 else source), 0.2)
        branches.append(_on_nchw(F.interpolate, last, scale_factor=factor) if factor > 1 else last)
    logits = F.leaky_relu(branches[0] + branches[1] + branches[2], 0.2).mean((1, 2))
    for name in ("squeeze", "select"):
        logits = logits @ p[name]["kernel"] + p[name]["bias"]
    weights = logits.reshape(len(x), 3, 1, 1, -1).softmax(1)
    selected = sum(weights[:, at] * branch for at, branch in enumerate(branches))
    return x + settings["residual_scale"] * (
        conv(p["projection"], 3 * selected) if settings["projection"] else selected
    )


def msfn_loss(p: Tree, batch: Tree, settings: Tree) -> Tensor:
    noisy, k, modules, shared = (
        batch["noisy"],
        settings["fold"],
        settings["feedback_modules"],
        p["denoiser"]["feedback"],
    )
    shallow = conv(p["denoiser"]["stem_1x1"], conv(p["denoiser"]["stem_3x3"], fold(4 * noisy - 2, k)))
    estimates, features = [], [shallow]
    for step in range(settings["passes"]):
        if step:
            deep = torch.cat(features[-modules:], -1)
            feedback = principal_part(deep, max(1, deep.shape[-1] // settings["pca_reduction"]))
        x, features = shallow, []
        for at in range(settings["blocks"]):
            if step and at < modules:
                x = x + conv(shared[f"sfm_{at}"]["fusion"], torch.cat([x, feedback], -1))
            x = selective_block(shared[f"msb_{at}"], x, settings)
            features.append(x)
        estimates.append(noisy + unfold(conv(shared["output"], F.leaky_relu(conv(shared["head"], x), 0.2)), k) / 4)
    x = fold(torch.cat(estimates), k)
    for at in range(len(p["degradation"])):
        own = p["degradation"][f"db_{at}"]
        # Flax numbers layers as they are constructed, and the outer one comes first.
        x = x + conv(own["Conv_2"], conv(own["Conv_0"], F.leaky_relu(conv(own["Conv_1"], x), 0.2)))
    primal = (torch.stack(estimates) - batch["clean"]).abs().mean()
    dual = (unfold(x, k).unflatten(0, (-1, len(noisy))) - noisy).abs().mean()
    return settings["primal_weight"] * primal + settings["dual_weight"] * dual


class Muon(torch.optim.Optimizer):
    """For convolution kernels, in float32. PyTorch's own takes matrices only, and orthogonalises in bfloat16."""

    def __init__(self, kernels: list[Tensor], lr: float) -> None:
        super().__init__(kernels, {"lr": lr})

    def step(self, closure: Any = None) -> Any:
        with torch.no_grad():
            for kernel in self.param_groups[0]["params"]:
                momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel)).lerp_(kernel.grad, 0.1)
                update = kernel.grad.lerp(momentum, 0.9).permute(0, 2, 3, 1)
                x = update.reshape(len(kernel), -1)
                is_tall = x.shape[0] > x.shape[1]
                x = (x.T if is_tall else x) / (x.norm() + 1e-8)
                for _ in range(5):
                    gram = x @ x.T
                    x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
                rate = self.param_groups[0]["lr"] * 0.2 * max(x.shape) ** 0.5
                kernel.sub_((x.T if is_tall else x).reshape(update.shape).permute(0, 3, 1, 2), alpha=rate)


LOSSES = {"denoiser": round_loss, "wgan": generator_loss, "msfn": msfn_loss}


def make_step(
    workload: str, p: Tree, batch: Tree, settings: Tree, wrap: Callable[[Callable[..., Any]], Callable[..., Any]]
) -> Callable[[], None]:
    """`wrap` puts a forward pass under autocast or torch.compile."""

    def descend(loss: Tensor, optimizers: list[torch.optim.Optimizer]) -> None:
        for optimizer in optimizers:
            optimizer.zero_grad()
        loss.backward(inputs=[own for optimizer in optimizers for own in optimizer.param_groups[0]["params"]])
        for optimizer in optimizers:
            optimizer.step()

    if workload == "wgan":
        generators, critics = (list(leaves({n: p[n] for n in names})) for names in (("g1", "g2", "g3"), ("f1", "f2")))
        adam = torch.optim.Adam(generators, 4e-4, (0.5, 0.999), fused=True)
        rmsprop, forward, judge = torch.optim.RMSprop(critics, 5e-5, foreach=True), wrap(generate), wrap(distances)

        def alternate() -> None:
            noise, noisy, cycle = forward(p, batch)
            for _ in range(settings["critic_updates"]):
                descend(-torch.stack(judge(p, batch, noise.detach(), noisy.detach())).sum(), [rmsprop])
                for weight in critics:
                    weight.detach().clamp_(-0.02, 0.02)
            of_noise, of_images = judge(p, batch, noise, noisy)
            descend(5 * of_noise + of_images + 10 * cycle, [adam])

        return alternate

    kernels = [own for own in leaves(p) if own.ndim == 4 and settings["optimizer"] == "muon"]
    rest = [own for own in leaves(p) if not any(own is kernel for kernel in kernels)]
    optimizers = [torch.optim.Adam(rest, 1e-4, fused=True), *([Muon(kernels, 1e-4)] if kernels else [])]
    loss = wrap(LOSSES[workload])
    return lambda: descend(loss(p, batch, settings), optimizers)

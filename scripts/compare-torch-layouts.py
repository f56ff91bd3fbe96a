"""Checks that `layoutbench layouts` picks the layout that PyTorch runs fastest.

For each distinct convolution and pooling layer of the models, PyTorch is timed in NCHW and in
channels_last, in turns, and `layouts` chooses between nchw and nhwc. They must agree wherever
PyTorch's two times differ by over 20%. It needs torch, torchvision and oneDNN, and an idle machine.
"""

import argparse
import copy
import json
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import torch
import torchvision  # type: ignore[import-untyped]
from torch import nn

MODELS = ("tensor", "mobilenet_v2", "resnet50")
DECISIVE = 1.2
FEWEST_TURNS = 9


@dataclass(frozen=True)
class Layer:
    """A layer as `layouts` names it."""

    dims: tuple[int, ...]
    use: str

    @property
    def shape(self) -> str:
        return "x".join(map(str, self.dims))


def use_of(module: nn.Conv2d | nn.MaxPool2d) -> str:
    kernel, stride = (
        value if isinstance(value, int) else value[0]
        for value in (module.kernel_size, module.stride)
    )
    window = f"kernel={kernel} stride={stride}"
    if isinstance(module, nn.MaxPool2d):
        return f"pool {window}"
    return (
        f"depthwise {window}" if module.groups > 1 else f"conv out={module.out_channels} {window}"
    )


def layers_of(name: str) -> dict[Layer, nn.Module]:
    """`tensor` is f32 1x96x56x56 under the three default windows of `layouts`."""
    if name == "tensor":
        dims = (1, 96, 56, 56)
        model: nn.Module = nn.Sequential(
            nn.Conv2d(96, 96, 3, padding=1, bias=False),
            nn.Conv2d(96, 96, 3, padding=1, groups=96, bias=False),
            nn.MaxPool2d(3, stride=1, padding=1),
        )
    else:
        dims, model = (1, 3, 224, 224), torchvision.models.get_model(name)
    layers: dict[Layer, nn.Module] = {}

    def note(module: nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        if isinstance(module, nn.Conv2d | nn.MaxPool2d):
            layers.setdefault(Layer(tuple(inputs[0].shape), use_of(module)), module)

    with nn.modules.module.register_module_forward_pre_hook(note):
        model.eval()(torch.randn(dims))
    return layers


def torch_ratio(layer: Layer, module: nn.Module, seconds: float) -> float:
    """The median over the turns of PyTorch's time in NCHW over its time in NHWC."""
    sides = [
        (
            copy.deepcopy(module).to(memory_format=layout),  # type: ignore[call-overload]
            torch.randn(layer.dims).contiguous(memory_format=layout),
        )
        for layout in (torch.contiguous_format, torch.channels_last)
    ]

    def turn(module: nn.Module, tensor: torch.Tensor) -> float:
        module(tensor)
        start = time.perf_counter()
        module(tensor)
        return time.perf_counter() - start

    ratios: list[float] = []
    end = time.perf_counter() + seconds
    while len(ratios) < FEWEST_TURNS or time.perf_counter() < end:
        ratios.append(turn(*sides[0]) / turn(*sides[1]))
    return statistics.median(ratios)


def own_ratio(layer: Layer, arguments: argparse.Namespace) -> float:
    """The same ratio from `layouts`, which picks the layout with the lower median."""
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "run")
        command = [arguments.layoutbench, "layouts", "f32", layer.shape, "nchw", "nhwc"]
        command += [
            "--use",
            layer.use,
            "--filter",
            "^(conv|depthwise|pool) ",
            "--out",
            str(out),
        ]
        command += [
            "--threads",
            str(arguments.threads),
            "--time",
            str(arguments.time / 2),
        ]
        finished = subprocess.run(command, capture_output=True, text=True, check=False)
        if finished.returncode != 0:
            sys.exit(finished.stderr)
        rows = json.loads((out / "run.json").read_text())["rows"]
    if untimed := [row for row in rows if row["timing"] is None]:
        sys.exit(f"{untimed[0]['case']}: {untimed[0]['note']}")
    times = {row["case"].split()[3]: float(row["timing"]["ns"]["value"]) for row in rows}
    return times["abcd"] / times["acdb"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="torchvision's names")
    parser.add_argument("--layoutbench", default="target/release/layoutbench")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--time", type=float, default=0.2, help="seconds a layer, on each side")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    torch.set_grad_enabled(False)

    layers = {layer: it for name in arguments.models for layer, it in layers_of(name).items()}
    decisive = wrong = 0
    print(f"{'time in NCHW over time in NHWC':<50} {'PyTorch':>8} {'layouts':>8}")
    for layer, module in layers.items():
        theirs, ours = (
            torch_ratio(layer, module, arguments.time),
            own_ratio(layer, arguments),
        )
        verdict = ""
        if max(theirs, 1 / theirs) > DECISIVE:
            verdict = "agrees" if (theirs > 1) == (ours > 1) else "DIFFERS"
            decisive += 1
            wrong += verdict == "DIFFERS"
        print(
            f"{layer.shape:<16} {layer.use:<33} {theirs:8.2f} {ours:8.2f}  {verdict}",
            flush=True,
        )
    print(f"PyTorch {torch.__version__} differs by over 20% in {decisive} of {len(layers)} layers.")
    print(f"`layouts` picks its faster layout in {decisive - wrong} of those.")
    return int(wrong > 0 or decisive == 0)


if __name__ == "__main__":
    sys.exit(main())

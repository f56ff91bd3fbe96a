"""Records the traces beside this file, without the names of the host and its folders.

It needs PyTorch, onnx and ONNX Runtime. The tests name lines of this file, so add only at its end.
"""

import gzip
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

import onnxruntime
import torch
from torch.nn import functional

HERE = Path(__file__).resolve().parent
IMAGE = torch.rand(2, 8, 6, 10)
INDEX = torch.tensor([1, 3, 5])
PLACES = torch.zeros(2, 3, 6, 10, dtype=torch.long)
CACHE = torch.rand(1, 4, 64, 16, dtype=torch.bfloat16)
NEW = torch.rand(1, 4, 1, 16)
BIAS = torch.rand(10)


def step() -> None:
    new = NEW.to(torch.bfloat16)
    keys = torch.cat([CACHE, new.relu()], dim=2)
    keys.repeat_interleave(2, dim=1)
    functional.pad(IMAGE, (0, 0, 0, 0))
    IMAGE.permute(0, 2, 3, 1).contiguous()
    IMAGE.clone()[0] = BIAS


def operators() -> None:
    torch.stack([IMAGE, IMAGE], dim=-1)
    torch.cat([IMAGE] * 40)
    functional.pad(IMAGE, (1, 2, 0, 1))
    functional.pad(IMAGE, (1, 1, 0, 0), mode="reflect")
    IMAGE.half().roll(1, 2)
    IMAGE.flip(1, 3)
    IMAGE.index_select(1, INDEX)
    IMAGE[:, :, INDEX]
    IMAGE.gather(1, PLACES)
    functional.pixel_shuffle(IMAGE, 2)
    functional.pixel_unshuffle(IMAGE, 2)
    functional.channel_shuffle(IMAGE, 2)
    functional.unfold(IMAGE, 3)
    IMAGE.to_mkldnn()


class Network(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.convolution = torch.nn.Conv2d(24, 24, 3, padding=1)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        planes = self.convolution(pixels.permute(0, 3, 1, 2).float())
        first, second = planes.split([8, 16], dim=1)
        joined = torch.cat([second.exp(), first], dim=1).transpose(2, 3)
        return functional.pad(joined.sin()[:, INDEX], (1, 1, 0, 0), mode="reflect")[..., :5]


def save(recorded: str, name: str) -> None:
    text = Path(recorded).read_text()
    text = re.sub(r'"(host_name|traceName)": "[^"]*"', r'"\1": ""', text)
    text = re.sub(r'"/[^"]*/(?=[\w.]+\.py)', '"', text)
    (HERE / name).write_bytes(gzip.compress(text.encode(), mtime=0))


def trace(run: Callable[[], None], steps: int, name: str) -> None:
    schedule = torch.profiler.schedule(wait=0, warmup=1, active=steps, repeat=1)
    with torch.profiler.profile(record_shapes=True, with_stack=True, schedule=schedule) as profiler:
        for _ in range(1 + steps):
            run()
            profiler.step()
    profiler.export_chrome_trace("trace.json")
    save("trace.json", name)


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    trace(step, 3, "steps.json.gz")
    trace(operators, 1, "operators.json.gz")

    pixels = torch.zeros(1, 7, 7, 24, dtype=torch.uint8)
    torch.onnx.export(Network(), (pixels,), "model.onnx", input_names=["pixels"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.enable_profiling = True
    session = onnxruntime.InferenceSession("model.onnx", options)
    for _ in range(3):
        session.run(None, {"pixels": pixels.numpy()})
    save(session.end_profiling(), "onnx-runtime.json.gz")

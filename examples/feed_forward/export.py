"""Writes what feed_forward.c runs: `python export.py FOLDER [TARGET [HIDDEN INNER]]`.

The weights are random here. A model's would come from weft.from_gptq, from_awq or from_gguf.
"""

import sys
from pathlib import Path

import numpy as np

import weft


@weft.kernel
def activate(gate: weft.Array, up: weft.Array, out: weft.Array, *, WIDTH: int = 512) -> None:
    """SwiGLU."""
    assert gate.shape == out.shape and up.shape == out.shape
    for position in weft.tiles(out.shape, (1, WIDTH)):
        g = gate.load(position, WIDTH).to(weft.f32)
        u = up.load(position, WIDTH).to(weft.f32)
        out.store(position, (g / (1 + weft.exp(-g)) * u).to(out.dtype))


def export(folder: Path, target: str, hidden: int, inner: int) -> None:
    random = np.random.default_rng(0)

    def make_weight(rows: int, columns: int) -> weft.PackedWeight:
        matrix = random.normal(0, rows**-0.5, (rows, columns)).astype(np.float16)
        return weft.quantize(matrix, bits=4, group_size=32)

    gate, up = make_weight(hidden, inner), make_weight(hidden, inner)
    # Side by side, gate and up take one launch.
    weights = {"gate_up": weft.concat([gate, up]), "down": make_weight(inner, hidden)}
    matrix, vector = weft.ArrayType(weft.f16, 2), weft.ArrayType(weft.f16, 1)
    rows = random.normal(0, 1, (3, hidden)).astype(np.float16)
    kernels = {
        "norm": weft.compile(weft.ops.rms_norm, matrix, vector),
        # Its tile suits a few rows. It serves any number, and any weight of this format.
        "project": weft.compile(weft.ops.matmul, rows, weights["gate_up"]),
        "activate": weft.compile(activate, matrix, matrix, matrix),
    }

    folder.mkdir(parents=True, exist_ok=True)
    weft.export(kernels, folder / "layer.weft", target=target)
    weft.save(weights, folder / "weights.safetensors")
    random.uniform(0.5, 1.5, hidden).astype(np.float16).tofile(folder / "gains.f16")
    rows.tofile(folder / "input.f16")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3, 5):
        sys.exit(__doc__)
    hidden, inner = map(int, sys.argv[3:] or (2048, 5632))
    export(Path(sys.argv[1]), sys.argv[2] if sys.argv[2:] else "mali-g610", hidden, inner)

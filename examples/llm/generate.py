"""Streams a language model's answer.

python generate.py HuggingFaceTB/SmolLM2-135M-Instruct "What is a GPU?"
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import checkpoint
import model
import numpy as np

import weft

DTYPES = {"f16": weft.f16, "bf16": weft.bf16, "f32": weft.f32}


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a GGUF file, a Hugging Face folder, or a name on the Hub")
    parser.add_argument("--dtype", choices=DTYPES, help="bf16 on CUDA, and otherwise f16")
    parser.add_argument("--bits", type=int, choices=(4, 8, 16), default=8, help="for a folder")
    parser.add_argument("--context", type=int, help="the most tokens; by default up to 2048")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add_model_options(parser)
    parser.add_argument("prompt")
    parser.add_argument("--device", help="cuda, vulkan or cpu; by default the best present")
    parser.add_argument("--tokens", type=int, default=128, help="the most to generate")
    parser.add_argument("--temperature", type=float, default=0.0)
    parser.add_argument("--top-k", type=int, default=0)
    parser.add_argument("--top-p", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--raw", action="store_true", help="continue the prompt; don't answer it")
    parser.add_argument("--ids", action="store_true", help="read and print token ids, not text")
    parser.add_argument("--tokenizer", help="a folder or a name on the Hub; by default the model")
    return parser.parse_args()


def choose_dtype(options: argparse.Namespace, is_cuda: bool) -> weft.DType:
    return DTYPES[options.dtype or ("bf16" if is_cuda else "f16")]


def choose_context(options: argparse.Namespace, loaded: checkpoint.Model) -> int:
    if options.context is not None and not 0 < options.context <= loaded.context:
        raise ValueError(f"--context is {options.context}, but the model has {loaded.context}")
    return options.context or min(loaded.context, 2048)


def generate(
    loaded: checkpoint.Model,
    prompt: list[int],
    context: int,
    sampling: tuple[int, float, int, float],
    step: Callable[..., Any] = model.step,
) -> Iterator[int]:
    """Tokens until one that stops, or the context's end. `sampling` is as `step` takes it."""
    if not 0 < len(prompt) <= context:
        raise ValueError(
            f"the prompt has {len(prompt)} tokens, but the context holds 1 to {context}"
        )
    if bad := [token for token in prompt if not 0 <= token < loaded.vocabulary]:
        raise ValueError(f"the prompt has token {bad[0]}, but there are {loaded.vocabulary}")
    config, weights, device = loaded.config, loaded.weights, loaded.weights.norm.device
    state = model.make_state(config, len(weights.layers), 1, context, device)
    tokens = weft.to_device(np.int32([prompt]), device)
    for _ in range(len(prompt), context + 1):
        step(weights, state, tokens, *sampling, config=config)
        tokens = tokens[:, -1:]
        if (token := int(tokens)) in loaded.stop_tokens:
            return
        if token == model.OVERFLOWED:
            raise ValueError(f"the activations overflow {config.dtype}; pass --dtype f32")
        yield token


def run(
    options: argparse.Namespace,
    step: Callable[..., Any] = model.step,
    rank: int = 0,
    ranks: int = 1,
) -> None:
    path, device = checkpoint.find_model(options.model), options.device or weft.default_device()
    dtype = choose_dtype(options, device.startswith("cuda"))
    loaded = checkpoint.load(path, device, dtype, options.bits, rank, ranks)
    if options.ids:
        prompt, spell = list(map(int, options.prompt.split())), "{} ".format
    else:
        from text import Text
        from tokenizers.decoders import DecodeStream

        text = Text(
            checkpoint.find_model(options.tokenizer) if options.tokenizer else path, loaded.metadata
        )
        prompt = text.encode(options.prompt, is_chat=not options.raw)
        stream = DecodeStream(skip_special_tokens=True)

        def spell(token: int) -> str:
            return stream.step(text.tokenizer, token) or ""

    sampling = options.seed, options.temperature, options.top_k, options.top_p
    context = choose_context(options, loaded)
    tokens = generate(loaded, prompt, context, sampling, step)
    times = []
    for _, token in zip(range(options.tokens), tokens, strict=False):
        times.append(time.perf_counter())
        if rank == 0:
            print(spell(token), end="", flush=True)
    if rank == 0:
        print()
        # The first steps compile and record.
        steady = times[2:] if len(times) > 3 else times
        rate = (
            f", {(len(steady) - 1) / (steady[-1] - steady[0]):.1f} a second" if steady[1:] else ""
        )
        print(f"{len(times)} tokens on {device}{rate}", file=sys.stderr)
        if len(prompt) + len(times) > context:
            print(f"The context of {context} tokens is full.", file=sys.stderr)


def report_errors(function: Callable[[], None]) -> None:
    try:
        function()
    except (OSError, RuntimeError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    report_errors(lambda: run(parse_options()))

"""Kernels whose argument types are fixed."""

import functools
import os
from collections.abc import Callable, Sequence

from . import _arrays, _compiler, _native
from ._compiler import Output, Source
from ._devices import choose_device
from ._errors import CompileError
from ._frontend.builder import Translation
from ._output_file import open_whole

FilePath = str | os.PathLike[str]


def choose_call_device(
    kernel: str, names: Sequence[str], arguments: Sequence[object], requested: object
) -> _native.Device:
    arrays = {}
    for name, argument in zip(names, arguments, strict=True):
        value = None if argument is None else _arrays.convert(argument, kernel, name)
        if isinstance(value, _native.View):
            arrays[name] = value
    return choose_device(f"kernel '{kernel}'", arrays, requested)


def build_bundle(source: Source, target: str, path: FilePath | None) -> bytes:
    bundle = _compiler.run(source, target, Output.BUNDLE)
    if path is not None:
        with open_whole(path) as file:
            file.write(bundle)
    return bundle


class CompiledKernel(_native.Launcher):
    """What `weft.compile` returns: a kernel of fixed argument types, for any sizes.

    Call it with its arrays and scalars, or ask for its code. A `variant` is `"general"`,
    `"fastest"` or a number.
    """

    def __init__(
        self,
        name: str,
        parameters: Sequence[str],
        for_target: Callable[[str], Translation | Source],
    ) -> None:
        super().__init__(name, parameters, len(parameters), {})
        self.name = name
        self.parameters = tuple(parameters)
        self._for_target = for_target
        self._executables: dict[str, _native.Executable] = {}

    def __repr__(self) -> str:
        return f"<compiled kernel {self.name}({', '.join(self.parameters)})>"

    def ir(self, target: str = "vulkan") -> str:
        """The portable tile IR. Only an operator's depends on the target, through its tiles."""
        code = self._for_target(target)
        if isinstance(code, Translation):
            return code.render(self.name, locations=False)
        try:
            return code.code.decode()
        except UnicodeDecodeError:
            raise ValueError("the kernel was given as bytecode; weft-opt prints it") from None

    def ptx(self, target: str = "sm_90a", *, variant: str | int = "general") -> str:
        return _compiler.run(self._source(target), target, Output.PTX, variant).decode()

    def spirv(self, target: str = "vulkan", *, variant: str | int = "general") -> bytes:
        return _compiler.run(self._source(target), target, Output.SPIRV, variant)

    def report(self, target: str) -> str:
        """Vector widths, bank conflicts, conversions and shared memory, by source line."""
        return _compiler.run(self._source(target), target, Output.REPORT).decode(errors="replace")

    def export(self, path: FilePath | None = None, *, target: str) -> bytes:
        """A bundle of every variant, which is also written to `path` if there is one."""
        return build_bundle(self._source(target), target, path)

    def _source(self, target: str) -> Source:
        code = self._for_target(target)
        return Source(code.render(self.name).encode()) if isinstance(code, Translation) else code

    def _executable(self, device: _native.Device) -> _native.Executable:
        if device.name not in self._executables:
            self._executables.setdefault(device.name, self._load(device))
        return self._executables[device.name]

    def _load(self, device: _native.Device) -> _native.Executable:
        source = self._source(device.target)
        if device.name == "cpu":
            try:
                return _native.Executable(source.code, source.kernel)
            except ValueError as error:
                raise CompileError(str(error)) from None
        build = functools.partial(_compiler.run, source, device.target)
        general = functools.cache(lambda: build(Output.GUARDS, "general"))

        def build_variant(variant: int | str) -> bytes | None:
            """A string is a call's placements; None says that the general variant is as good."""
            if isinstance(variant, int):
                return build(Output.BUNDLE, variant)
            if build(Output.GUARDS, "general", variant) == general():
                return None
            return build(Output.BUNDLE, "general", variant)

        return _native.Executable(device, build(Output.GUARDS), build_variant)

    def _prepare(
        self, arguments: list[object], constants: list[object], device: object
    ) -> _native.Executable:
        for name, argument in zip(self.parameters, arguments, strict=True):
            if argument is None:
                raise TypeError(f"kernel '{self.name}': argument '{name}' is None")
        return self._executable(choose_call_device(self.name, self.parameters, arguments, device))

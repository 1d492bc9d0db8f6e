"""ONNX Runtime's common names, so that a program switches by changing its import.

    import sextant.onnxruntime as onnxruntime

A provider stands for a device. Of the options, only the number of threads and a provider's `device_id` have an effect.
"""

from __future__ import annotations

import enum
import logging
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sextant import _native
from sextant._errors import Error

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "__version__",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]

# Programs compare this with the releases of ONNX Runtime, so it names one whose interface this follows.
__version__ = f"1.22.0+sextant.{_native.__version__}"

_CPU = "CPUExecutionProvider"
_DEVICES = {"CUDAExecutionProvider": "cuda", "OpenCLExecutionProvider": "opencl", _CPU: "cpu"}

# By their numbers in ONNX.
_TYPES = {
    1: "float",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "double",
    12: "uint32",
    13: "uint64",
    16: "bfloat16",
}

_Providers = Sequence[str | tuple[str, Mapping[Any, Any]]]


class GraphOptimizationLevel(enum.IntEnum):
    """Accepted, with no effect: a model is always optimised."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """Accepted, with no effect: layers run one after another."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    """Accepted, with no effect."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    """How a session is set up.

    Attributes:
        intra_op_num_threads: The CPU's threads. With 0, SEXTANT_THREADS or as many as the process may use.
        enable_profiling, optimized_model_filepath: No such file is written, and a session warns of that.
        inter_op_num_threads, graph_optimization_level, execution_mode, execution_order, enable_cpu_mem_arena,
        enable_mem_pattern, enable_mem_reuse, use_deterministic_compute, use_per_session_threads, profile_file_prefix,
        log_severity_level, log_verbosity_level, logid: Accepted, with no effect.
    """

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _extents: dict[object, int] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Keeps an entry, which has no effect."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        """An entry that was added."""
        if key not in self._entries:
            raise RuntimeError(f"SessionOptions has no entry {key!r}")
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, extent: int) -> None:
        """Has `get_inputs` and `get_outputs` give this extent for the axes of that name. A run may still use any."""
        self._extents[name] = extent


@dataclass(slots=True, kw_only=True)
class RunOptions:
    """How a run goes.

    Attributes:
        terminate: A run that starts while this is set fails. One that is under way goes on.
        only_execute_path_to_fetches, log_severity_level, log_verbosity_level, logid: Accepted, with no effect.
    """

    terminate: bool = False
    only_execute_path_to_fetches: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Accepted, with no effect."""


@dataclass(frozen=True, eq=False)
class NodeArg:
    """An input or an output, as the file states it.

    Attributes:
        name: The tensor's name.
        type: Such as "tensor(float)".
        shape: For each axis its extent, its name if it is free, or None if it has neither.
    """

    name: str
    type: str
    shape: list[Any]


@dataclass(frozen=True)
class ModelMetadata:
    """What a file says of itself.

    Attributes:
        producer_name: The program that wrote it.
        graph_name: The graph's name.
        domain: The model's namespace.
        description: The model's documentation.
        graph_description: The graph's.
        version: The model's own version.
        custom_metadata_map: Its other entries.
    """

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """An ONNX model, from a file or from its bytes, on the first of `providers` that works.

    A provider is a name, or a name and its options. One that is passed over is warned of, and the CPU comes last in
    any case. With no providers, the device is SEXTANT_DEVICE, else "auto". Other keywords are accepted, with no effect.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: _Providers | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        self._options = sess_options or SessionOptions()
        for option in ("enable_profiling", "optimized_model_filepath"):
            if getattr(self._options, option):
                warnings.warn(f"Sextant ignores SessionOptions.{option}, and writes no such file", stacklevel=2)
        model, inputs, outputs, metadata = _native.load_onnx(path_or_bytes)
        stated = self._options._extents
        self._inputs, self._outputs = (
            [(name, f"tensor({_TYPES[code]})", [stated.get(axis, axis) for axis in axes]) for name, code, axes in ports]
            for ports in (inputs, outputs)
        )
        self._output_names = [name for name, _, _ in outputs]
        self._metadata = ModelMetadata(**metadata)
        self._model = model.on(_open(providers, provider_options, self._options))

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """The named outputs in that order, or with None all of them, as arrays."""
        if run_options is not None and run_options.terminate:
            raise RuntimeError("the run was refused, because RunOptions.terminate is set")
        names = output_names or self._output_names
        # Programs give None for an input that only some of their models have.
        outputs = self._model.run({name: value for name, value in input_feed.items() if value is not None}, names)
        return [outputs[name] for name in names]

    def get_inputs(self) -> list[NodeArg]:
        """The inputs, in the file's order."""
        return [NodeArg(name, type, list(shape)) for name, type, shape in self._inputs]

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in the file's order."""
        return [NodeArg(name, type, list(shape)) for name, type, shape in self._outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """There are none: an input that has a stored value keeps it."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        """What the file says of itself."""
        return self._metadata

    def get_session_options(self) -> SessionOptions:
        """Those that the session was made with."""
        return self._options

    def get_providers(self) -> list[str]:
        """That of the device in use, and then the CPU's."""
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """For each of `get_providers`, the options that are in effect."""
        kind, _, index = self._model.device.id.partition(":")
        gpu = {provider: {"device_id": index} for provider, own in _DEVICES.items() if own == kind}
        return {**gpu, _CPU: {}}

    def set_providers(
        self, providers: _Providers | None = None, provider_options: Sequence[Mapping[Any, Any]] | None = None
    ) -> None:
        """Moves the session to the first of these that works."""
        self._model = self._model.on(_open(providers, provider_options, self._options))

    def disable_fallback(self) -> None:
        """Accepted, with no effect: a run never leaves a provider that was named."""


def _open(
    providers: _Providers | None, provider_options: Sequence[Mapping[Any, Any]] | None, options: SessionOptions
) -> _native.Device:
    threads = options.intra_op_num_threads if options.intra_op_num_threads > 0 else None
    if not providers:
        return _native.Device(threads=threads)
    if isinstance(providers, str):
        providers = [providers]
    if provider_options and len(provider_options) != len(providers):
        raise ValueError("`providers` and `provider_options` must have the same length")
    for provider, listed in zip(providers, provider_options or [{}] * len(providers), strict=True):
        name, settings = (provider, listed) if isinstance(provider, str) else provider
        if name == _CPU:
            break
        try:
            if name in _DEVICES:
                index = f":{settings['device_id']}" if settings and "device_id" in settings else ""
                return _native.Device(_DEVICES[name] + index, threads=threads)
            problem = f"Sextant has only {', '.join(_DEVICES)}"
        except Error as error:
            problem = str(error)
        warnings.warn(f"passing over the provider {name}: {problem}", stacklevel=3)
    return _native.Device("cpu", threads=threads)


def get_all_providers() -> list[str]:
    """Those that Sextant has, usable or not."""
    return list(_DEVICES)


def get_available_providers() -> list[str]:
    """Those that have a real GPU which is usable, the best first, and then the CPU's."""
    kinds = {"cpu", *(gpu.partition(":")[0] for gpu in _native.gpus())}
    return [provider for provider, kind in _DEVICES.items() if kind in kinds]


def get_device() -> str:
    """Gives "GPU" if one is usable, else "CPU"."""
    return "GPU" if _native.gpus() else "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Sets the level of the logger "sextant": 0 is verbose, 1 information, 2 warnings, 3 errors and 4 fatal ones."""
    if severity not in range(5):
        raise ValueError(f"the severity must be from 0 to 4, but is {severity}")
    logging.getLogger("sextant").setLevel(logging.DEBUG * (severity + 1))


def set_default_logger_verbosity(verbosity: int) -> None:
    """Accepted, with no effect."""


def disable_telemetry_events() -> None:
    """Accepted, with no effect: Sextant has no telemetry."""


def preload_dlls(cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None) -> None:
    """Accepted, with no effect: Sextant finds NVIDIA's wheels by itself."""

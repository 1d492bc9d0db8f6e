"""PyTorch's CTC loss, by Sextant's kernels, in PyTorch's own memory and stream."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias

import torch
from torch import Tensor

from sextant._native import _TensorBatch, _TensorLoss

__all__ = ["CTCLoss", "ctc_loss"]

_Lengths: TypeAlias = Tensor | Sequence[int]


def _current_stream(index: int) -> int:
    return int(torch.cuda.current_stream(index).cuda_stream)


# PyTorch's own compiler uses this shortcut. The public way takes longer than a kernel's launch.
_stream_of: Callable[[int], int] = getattr(torch._C, "_cuda_getCurrentRawStream", _current_stream)
# There is no public way to ask these. In a release that lacks one, `bool()` answers no.
_is_transforming, _dispatch_modes, _tracer = (
    getattr(torch._C, name, bool)
    for name in ("_are_functorch_transforms_active", "_len_torch_dispatch_stack", "_get_tracing_state")
)
# Taken now, since a program may put `ctc_loss` in its place.
_theirs: Callable[..., Tensor] = torch.nn.functional.ctc_loss


def _is_plain(log_probs: Tensor) -> bool:
    """Whether its memory holds its values, and nothing records or transforms PyTorch's operations."""
    is_own = type(log_probs) in (Tensor, torch.nn.Parameter) and not log_probs.is_neg()
    return is_own and not (_is_transforming() or _dispatch_modes() or _tracer())


@cache
def _kernels(index: int, threads: int) -> _TensorLoss:
    return _TensorLoss(f"cuda:{index}" if index >= 0 else "cpu", threads)


def _room_for_gradient(log_probs: Tensor, floats: int) -> Tensor:
    _, samples, classes = shape = log_probs.shape
    return log_probs.new_empty(floats).as_strided(shape, (samples * classes, classes, 1))


class _CtcLoss(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    """Its forward pass has been started by `ctc_loss`.

    The backward pass runs on autograd's own thread, and each microsecond there lets the caller's sink into a deeper
    sleep. So it finds all that it needs made ready, on the stream that autograd gives it too.
    """

    @staticmethod
    def forward(ctx: Any, log_probs: Tensor, job: tuple[Tensor, Tensor, _TensorBatch, int, int]) -> Tensor:
        loss, work, batch, floats, stream = job
        ctx.save_for_backward(log_probs, work)
        ctx.job = batch, floats, stream, log_probs.stride(), [_room_for_gradient(log_probs, floats)]
        return loss

    @staticmethod
    def backward(ctx: Any, *upstreams: Tensor) -> tuple[Tensor, None]:
        if torch.is_grad_enabled():
            return _backward_once(ctx, *upstreams)
        (log_probs, work), (batch, floats, stream, strides, spare) = ctx.saved_tensors, ctx.job
        # A hook on saved tensors, such as one that offloads them, may give them back in another layout.
        if log_probs.stride() != strides:
            log_probs = work.new_empty_strided(log_probs.shape, strides).copy_(log_probs)
        upstream, gradient = upstreams[0], spare.pop() if spare else _room_for_gradient(log_probs, floats)
        if upstream.dim() > 0:
            # A kernel may load it in vectors, so it must be dense and aligned.
            upstream = upstream.clone(memory_format=torch.contiguous_format)
        batch.backward(log_probs.data_ptr(), work.data_ptr(), upstream.data_ptr(), gradient.data_ptr(), stream)
        return gradient, None


_attach: Callable[..., Tensor] = _CtcLoss.apply
# It makes a second derivative an error, where it would be 0.
_backward_once: Callable[..., tuple[Tensor, None]] = torch.autograd.function.once_differentiable(_CtcLoss.backward)


def _listed(lengths: _Lengths, name: str) -> Sequence[int]:
    if not isinstance(lengths, Tensor):
        return lengths
    if lengths.is_floating_point():
        raise TypeError(f"{name} must be whole numbers, not {lengths.dtype}")
    listed: list[int] = (lengths if lengths.dim() == 1 else lengths.reshape(-1)).tolist()
    return listed


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: _Lengths,
    target_lengths: _Lengths,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """As `torch.nn.functional.ctc_loss`, with the same values and gradients.

    `log_probs` is frames x batch x classes, or frames x classes for one sample. `targets` has a row for each sample,
    or all the labels end to end. A label that needs more frames than its sample has gives an infinite loss, or 0 with
    `zero_infinity`, and a gradient of 0.

    The first batch of each class of sizes on a GPU compiles and checks its kernels, which are then cached on disk.
    float64, devices other than the CPU and NVIDIA's GPUs, subclasses of Tensor, and calls under `torch.func` or a
    tracer are left to PyTorch.
    """
    if torch.compiler.is_dynamo_compiling():
        untraced: Callable[..., Tensor] = torch.compiler.disable(ctc_loss)
        return untraced(log_probs, targets, input_lengths, target_lengths, blank, reduction, zero_infinity)
    is_cuda = log_probs.is_cuda and torch.version.hip is None
    if log_probs.dtype is not torch.float32 or not (is_cuda or log_probs.is_cpu) or not _is_plain(log_probs):
        if log_probs.dtype in (torch.float16, torch.bfloat16):
            return ctc_loss(log_probs.float(), targets, input_lengths, target_lengths, blank, reduction, zero_infinity)
        return _theirs(log_probs, targets, input_lengths, target_lengths, blank, reduction, zero_infinity)
    if log_probs.dim() != 3:
        if log_probs.dim() != 2:
            raise ValueError(f"log_probs must be frames x batch x classes, not {tuple(log_probs.shape)}")
        only = ctc_loss(log_probs[:, None], targets, input_lengths, target_lengths, blank, reduction, zero_infinity)
        return only.reshape(())
    if is_cuda and torch.cuda.is_current_stream_capturing():
        raise RuntimeError("ctc_loss takes its lengths from the host, so a CUDA graph cannot hold it")

    is_batch_first = not log_probs.is_contiguous()
    if is_batch_first and not log_probs.transpose(0, 1).is_contiguous():
        log_probs, is_batch_first = log_probs.contiguous(), False
    index, extents = log_probs.get_device(), log_probs.shape
    needs_gradient = log_probs.requires_grad and torch.is_grad_enabled()
    stay = is_cuda and targets.is_cuda and targets.dim() == 2
    kernels = _kernels(index, torch.get_num_threads())
    request = (
        extents,
        is_batch_first,
        targets.shape if stay else targets.numpy(force=True),
        _listed(input_lengths, "input_lengths"),
        _listed(target_lengths, "target_lengths"),
        blank,
        reduction,
        bool(zero_infinity),
        needs_gradient,
    )
    try:
        batch, work_floats, gradient_floats, (start, step) = kernels.prepare(*request)
    except MemoryError:
        # Checking new kernels takes memory, all of which PyTorch may be holding in reserve.
        torch.cuda.empty_cache()
        batch, work_floats, gradient_floats, (start, step) = kernels.prepare(*request)
    work = log_probs.new_empty(work_floats)
    if stay:
        targets = targets if targets.shape[1] <= step else targets[:, :step]
        work.as_strided(targets.shape, (step, 1), start).copy_(targets)
    loss, stream = work.new_empty(extents[1] if reduction == "none" else ()), _stream_of(index) if is_cuda else 0
    batch.forward(log_probs.data_ptr(), work.data_ptr(), loss.data_ptr(), stream)
    return _attach(log_probs, (loss, work, batch, gradient_floats, stream)) if needs_gradient else loss


class CTCLoss(torch.nn.CTCLoss):  # type: ignore[misc, unused-ignore]
    """As `torch.nn.CTCLoss`, by `ctc_loss`."""

    def forward(self, log_probs: Tensor, targets: Tensor, input_lengths: _Lengths, target_lengths: _Lengths) -> Tensor:
        """The loss of a batch."""
        options = self.blank, self.reduction, self.zero_infinity
        return ctc_loss(log_probs, targets, input_lengths, target_lengths, *options)

"""Turns any exception into one line with a remedy, for the command line, batches and the worker alike."""

import errno
import os
import traceback

from .errors import OstecError

# PyTorch, ONNX Runtime and OpenCV raise their general exception types for these, so the words have to tell.
NO_GPU_MEMORY = ("cuda out of memory", "cuda error: out of memory", "mps backend out of memory", "status_alloc_failed")
NO_MEMORY = (
    "defaultcpuallocator",
    "insufficient memory",
    "bad_alloc",
    "failed to allocate",
    "cannot allocate memory",
    "out of memory",
    "can't start new thread",  # no room for its stack
)
NO_KERNEL_MEMORY = "could not create a primitive"  # oneDNN's whole message; a longer one is about the arguments
LIGHTER = "choose draft quality or a smaller size"


def is_out_of_memory(error: BaseException) -> bool:
    text = str(error).lower()
    has_memory_type = isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM
    return has_memory_type or text == NO_KERNEL_MEMORY or any(words in text for words in NO_MEMORY)


def explain(error: BaseException) -> OstecError:
    if os.environ.get("OSTEC_DEBUG"):
        traceback.print_exception(error)
    if isinstance(error, OstecError):
        return error
    text, number = str(error).lower(), getattr(error, "errno", None)
    if any(words in text for words in NO_GPU_MEMORY):
        remedy = f"Close other programs that use it, {LIGHTER}, or set the device to cpu."
        return OstecError("out_of_memory", "The GPU ran out of memory.", remedy)
    if is_out_of_memory(error):
        return OstecError("out_of_memory", "The computer ran out of memory.", f"Close other programs, or {LIGHTER}.")
    if number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return OstecError("disk_full", "The disk is full.", "Free some space and run again; finished heads are kept.")
    if isinstance(error, OSError) and error.filename:
        cause = f"{os.path.basename(str(error.filename))!r} cannot be used: {error.strerror}."
        return OstecError("file_error", cause, "Check the path and its permissions, or choose another folder.")
    detail = ": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]])[:300]
    remedy = "Run again with the environment variable OSTEC_DEBUG=1, and report what it prints."
    return OstecError("unexpected", f"Something unexpected went wrong ({detail}).", remedy)

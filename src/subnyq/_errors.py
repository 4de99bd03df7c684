"""One-line messages for exceptions."""

USER_ERRORS = (ValueError, OSError, MemoryError, ModuleNotFoundError)

_EXTRAS = {
    **dict.fromkeys(("torch", "onnx", "onnxscript"), "torch"),
    **dict.fromkeys(("dask", "distributed"), "dask"),
    **dict.fromkeys(("finufft", "ismrmrd", "nibabel", "xsdata"), "mri"),
}


def format_error(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and (package := str(error.name)) in _EXTRAS:
        return f"this needs {package}; install it with: pip install 'subnyq[{_EXTRAS[package]}]'"
    if isinstance(error, MemoryError):
        return f"out of memory: {error}".removesuffix(": ")
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    text = " ".join(line.strip() for line in str(error).splitlines())
    return text if isinstance(error, USER_ERRORS) else f"{type(error).__name__}: {text}"

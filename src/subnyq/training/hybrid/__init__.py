"""Training of the denoiser and the refiner of `hybrid`."""

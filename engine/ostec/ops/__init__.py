"""Tensor operations that know nothing of heads. Images are (B, C, H, W)."""

"""Faces, landmarks and segmentation, once per photo. Pixels stay on the device; crops are decided on the host."""

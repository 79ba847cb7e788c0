"""Training a StyleGAN2, on photos or on textures, and an encoder for one."""

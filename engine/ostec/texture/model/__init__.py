"""UTEM (OSTeC section 4.1): a model of the skin's texture, from which people are sampled and photos are matched."""

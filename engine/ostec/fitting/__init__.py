"""From a photo to a posed head: the morphable model, the weighted fit and PIFR."""

"""Reading what agents wrote down: any supported format in, the same steps out."""

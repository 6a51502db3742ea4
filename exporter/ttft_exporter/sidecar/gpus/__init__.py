"""Reads the GPUs in the background, and joins them to the engines that run on them."""

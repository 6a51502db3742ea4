"""Services under real traces, rerun faster or changed to find what they can truly serve."""

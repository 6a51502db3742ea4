"""What single requests probably took, going by buckets and sums."""

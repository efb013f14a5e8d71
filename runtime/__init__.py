"""What every part shares: threads, the memory budget, cancellation and the disk."""

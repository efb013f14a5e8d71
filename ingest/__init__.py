"""Files and watched folders to Arrow batches."""

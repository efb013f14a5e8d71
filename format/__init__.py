"""The container format: Arrow arrays to bytes and back."""

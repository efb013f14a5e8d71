"""What the daemon does for readers and writers on other machines. It needs no Spark."""

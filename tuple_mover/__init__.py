"""Background upkeep of containers: a pure policy and the tasks that carry it out."""

"""The designer in the engine: records queries, works out their needs, and builds what it picks."""

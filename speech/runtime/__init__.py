"""What models share at run time: the engine's services, audio feeds, batches, slots and caches."""

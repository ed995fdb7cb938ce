"""The one trainer: devices, the jitted step, the stage loop, inference and checkpoints."""

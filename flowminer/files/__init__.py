"""Files to whole lines: discovery, rotation, compression and offsets."""
